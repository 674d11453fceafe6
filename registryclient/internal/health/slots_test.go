package health

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
)

func TestSlotsAreSharedOut(t *testing.T) {
	type burst struct {
		tenant byte
		kind   oci.Kind
	}
	for name, test := range map[string]struct {
		// Each burst is of 20 attempts that never end, and want has how many of each get one of 16 slots.
		bursts []burst
		want   []int
	}{
		"a tenant holds half of what the others leave": {[]burst{{1, oci.ManifestKind}, {2, oci.ManifestKind}, {3, oci.ManifestKind}}, []int{8, 4, 2}},
		"its layers leave room for its look-ups":       {[]burst{{1, oci.LayerKind}, {1, oci.ManifestKind}}, []int{4, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				monitor := NewMonitor(Settings{HedgeDelay: time.Second, ResponseTimeout: time.Minute, MaxPerHost: 16}, nil, budget.New(1<<20))
				ctx, cancel := context.WithCancel(t.Context())
				var got []int
				for _, b := range test.bursts {
					var begun atomic.Int32
					for range 20 {
						go func() {
							attempt := monitor.NewAttempt(ctx, Subject{Credential: pullsecret.ID{b.tenant}, Kind: b.kind}, FirstChoice, nil)
							defer attempt.Release()
							defer attempt.End(nil)
							if attempt.Begin() == nil {
								begun.Add(1)
								<-ctx.Done()
							}
						}()
					}
					synctest.Wait()
					got = append(got, int(begun.Load()))
				}
				cancel()
				synctest.Wait()
				NewWithT(t).Expect(got).To(Equal(test.want))
				NewWithT(t).Expect(monitor.busy).To(BeEmpty(), "nothing is kept of a registry that nobody asks")
			})
		})
	}
}
