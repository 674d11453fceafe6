package async

import (
	"testing"

	"github.com/onsi/gomega"
)

func TestAGaugeForgetsAKeyThatHasNoWork(t *testing.T) {
	g := gomega.NewWithT(t)
	var gauge Gauge[string]
	first, second := gauge.Track("a"), gauge.Track("a")
	g.Expect([]int{gauge.Count("a"), gauge.Count("b")}).To(gomega.Equal([]int{2, 0}))
	first()
	g.Expect(gauge.Count("a")).To(gomega.Equal(1))
	second()
	g.Expect(gauge.counts).To(gomega.BeEmpty())
}
