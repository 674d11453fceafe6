package transport

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/metadata"
)

// The dialer's hook is called as the dialer calls it, so that nothing is dialled.
func TestTheDialerRefusesLinkLocalAddresses(t *testing.T) {
	g, control := NewWithT(t), newDialer(0).Control
	for _, address := range []string{"169.254.169.254:80", "[fe80::1%eth0]:443", "[::ffff:169.254.1.1]:443", "[ff02::1]:443"} {
		g.Expect(control("tcp", address, nil)).To(MatchError(metadata.ErrInvalidContent), address)
	}
	for _, address := range []string{"10.1.2.3:5000", "[fd00:1::5]:5000", "[::1]:443"} {
		g.Expect(control("tcp", address, nil)).To(Succeed(), address)
	}
}
