package controller

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

func TestStatusNamesTheSourceWhenAMirrorAnswers(t *testing.T) {
	f := newFixture(t)

	f.Expect(f.reconcile()).To(Equal(ctrl.Result{RequeueAfter: resync}))

	status := f.resource().Status
	f.Expect(status.Version).To(Equal("4.18.3"))
	f.Expect(status.Image).To(Equal(f.pinned))
	f.Expect(status.Architectures).To(Equal([]string{"amd64", "arm64", "ppc64le", "s390x"}))
	f.Expect(f.ready()).To(And(HaveField("Status", metav1.ConditionTrue), HaveField("Reason", "Resolved")))
}

func TestAPublicSingleImageNeedsNoSecret(t *testing.T) {
	f := newFixture(t)
	digest := f.registry.AddRelease("public.example/release:4.19", fake.Release{Version: "4.19.0"})
	f.setSpec("public.example/release:4.19", "")

	f.Expect(f.reconcile()).To(Equal(ctrl.Result{RequeueAfter: resync}))

	f.Expect(f.resource().Status).To(And(
		HaveField("Image", "public.example/release@"+digest.String()),
		HaveField("Architectures", []string{"amd64"})))
}

func TestAFailureIsReportedOnceAndRequeuedByItsClass(t *testing.T) {
	fail := func(fault fake.Fault) func(*fixture) {
		return func(f *fixture) { f.registry.Fail(mirrorHost, fault) }
	}
	const backOff = 0
	tests := []struct {
		name        string
		breakIt     func(*fixture)
		reason      string
		wait        time.Duration
		keepsAnswer bool
	}{
		{"an outage backs off", fail(fake.Status(http.StatusServiceUnavailable)), "Unavailable", backOff, true},
		{"a silent mirror backs off", fail(fake.Hang()), "Unavailable", backOff, true},
		{"a rate limit waits as long as asked", fail(fake.RateLimit(10 * time.Minute)), "RateLimited", 10 * time.Minute, true},
		{"a rate limit waits no longer than the resync", fail(fake.RateLimit(48 * time.Hour)), "RateLimited", resync, true},
		{"a rate limit with no time backs off", fail(fake.RateLimit(0)), "RateLimited", backOff, true},
		{"an unknown CA waits for a change", fail(fake.UnknownCA()), "TLS", resync, false},
		{"a revoked login waits for a change", func(f *fixture) { f.registry.RevokeLogin(f.login) }, "Unauthorized", resync, false},
		{"a deleted tag waits for a change", func(f *fixture) { f.registry.Delete(mirrorImage) }, "NotFound", resync, false},
		{"another kind of image waits for a change", func(f *fixture) { f.registry.AddImage(mirrorImage, fake.Image{}) }, "NotRelease", resync, false},
		{"a bad name waits for a change", func(f *fixture) { f.setSpec("not a name", "login") }, "InvalidReference", resync, false},
		{"a missing Secret waits for a change", func(f *fixture) { f.setSpec(sourceImage, "absent") }, "InvalidPullSecret", resync, false},
		{"an outage keeps no answer to an earlier spec", func(f *fixture) { f.setSpec("down.example/release:4.19", "") }, "Unavailable", backOff, false},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				f.Expect(f.reconcile()).Error().NotTo(HaveOccurred())
				test.breakIt(f)

				result, err := f.reconcile()

				f.Expect(result.RequeueAfter).To(Equal(test.wait))
				f.Expect(err != nil).To(Equal(test.wait == backOff), "only an error makes the queue back off: %v", err)
				f.Expect(f.ready()).To(And(
					HaveField("Status", metav1.ConditionFalse),
					HaveField("Reason", test.reason),
					HaveField("Message", Not(BeEmpty())),
					HaveField("ObservedGeneration", f.resource().Generation)))
				if test.keepsAnswer {
					f.Expect(f.resource().Status.Image).To(Equal(f.pinned))
				} else {
					f.Expect(f.resource().Status).To(And(HaveField("Image", ""), HaveField("Version", ""), HaveField("Architectures", BeEmpty())))
				}

				for _, pause := range []time.Duration{time.Second, time.Minute, time.Hour} {
					time.Sleep(pause)
					_, _ = f.reconcile() // It fails as before.
				}
				f.Expect(f.statusWrites).To(Equal(2), "one for the success and one for the failure")
			})
		})
	}
}

func TestStatusIsWrittenOnlyWhenItChanges(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.Expect(f.reconcile()).Error().NotTo(HaveOccurred())
	}
	f.Expect(f.statusWrites).To(Equal(1))

	f.registry.AddRelease(mirrorImage, fake.Release{Version: "4.18.4"})
	f.Expect(f.reconcile()).Error().NotTo(HaveOccurred())
	f.Expect(f.statusWrites).To(Equal(2))
	f.Expect(f.resource().Status.Version).To(Equal("4.18.4"))
}

func TestABrokenSecretIsNotQuoted(t *testing.T) {
	f := newFixture(t)
	f.Expect(f.cluster.Update(t.Context(), newSecret([]byte(`{"auths": hunter2}`)))).To(Succeed())

	f.Expect(f.reconcile()).To(Equal(ctrl.Result{RequeueAfter: resync}))

	f.Expect(f.ready()).To(And(HaveField("Reason", "InvalidPullSecret"), HaveField("Message", Not(ContainSubstring("hunter2")))))
}

func TestNothingIsLookedUpBeforeTheRulesAreLoaded(t *testing.T) {
	f := newFixture(t)
	f.reconciler.rulesLoaded = func() bool { return false }

	f.Expect(f.reconcile()).To(BeZero())

	f.Expect(f.registry.Requests()).To(BeEmpty())
	f.Expect(f.statusWrites).To(BeZero())
}

func TestStatusNeverMixesTwoReleases(t *testing.T) {
	f := newFixture(t)
	images := f.reconciler.images
	f.reconciler.images = &fake.Provider{
		Base: images,
		GetManifestFunc: func(ctx context.Context, image string, pullSecret []byte, opts ...metadata.Option) (*metadata.Manifest, error) {
			defer f.registry.AddRelease(mirrorImage, fake.Release{Version: "4.18.4"})
			return images.GetManifest(ctx, image, pullSecret, opts...)
		},
	}

	f.Expect(f.reconcile()).Error().To(MatchError(errTagMoved))
	f.Expect(f.statusWrites).To(BeZero())

	f.Expect(f.reconcile()).Error().NotTo(HaveOccurred())
	f.Expect(f.resource().Status.Version).To(Equal("4.18.4"))
}

func TestShutdownWritesNoStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.registry.Fail(mirrorHost, fake.Hang())
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)

		f.Expect(f.reconciler.Reconcile(ctx, ctrl.Request{NamespacedName: resourceKey})).Error().To(MatchError(context.Canceled))

		f.Expect(f.statusWrites).To(BeZero())
	})
}

func TestADeletedResourceIsForgotten(t *testing.T) {
	f := newFixture(t)
	f.Expect(f.cluster.Delete(t.Context(), f.resource())).To(Succeed())

	f.Expect(f.reconcile()).To(BeZero())
}

func TestASecretWakesOnlyItsOwnUsers(t *testing.T) {
	f := newFixture(t)
	f.Expect(f.cluster.Create(t.Context(), newResource(client.ObjectKey{Namespace: "neighbour", Name: "release"}, "login"))).To(Succeed())
	f.Expect(f.cluster.Create(t.Context(), newResource(client.ObjectKey{Namespace: resourceKey.Namespace, Name: "other"}, "other"))).To(Succeed())

	f.Expect(f.reconciler.usersOf(t.Context(), newSecret(nil))).To(ConsistOf(ctrl.Request{NamespacedName: resourceKey}))
}
