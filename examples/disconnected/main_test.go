package main

import (
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestRun(t *testing.T) {
	for address, wantMirror := range map[string]string{
		"[::1]:0":        `https://(\[::1\]|127\.0\.0\.1):\d+`,
		"not an address": `no IPv6 loopback, so the mirror is on 127.0.0.1.\n.* https://127\.0\.0\.1:\d+`,
	} {
		var out strings.Builder
		g := NewWithT(t)
		g.Expect(run(t.Context(), &out, address)).To(Succeed())
		g.Expect(out.String()).To(MatchRegexp(wantMirror))
		for _, version := range []string{"4.18.3", "4.17.9"} {
			g.Expect(out.String()).To(MatchRegexp(`pinned: +%s@sha256:\w+\n +location: .*/openshift/release-images@sha256:\w+\n +version: +%s \(linux/%s\)`,
				releaseRepository, version, runtime.GOARCH))
		}
	}
}
