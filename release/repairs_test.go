package release_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

func TestRepairs(t *testing.T) {
	d, blob := digest.FromString("image"), digest.FromString("blob")
	image, repaired := "source.example/app@"+string(d), ":repair-"+d.Encoded()
	signatureTag := ":sha256-" + d.Encoded() + ".sig"
	lacks := func(part, location string) release.Problem {
		return release.Problem{Location: must(metadata.ParseReference(location)), Part: part, Err: &metadata.Error{Err: metadata.ErrNotFound}}
	}
	for name, test := range map[string]struct {
		problems []release.Problem
		want     []string
	}{
		"an image that no mirror has goes to the first": {
			[]release.Problem{lacks("image", "m1.example/app@"+string(d)), lacks("image", "m2.example/app@"+string(d))},
			[]string{image + "=m1.example/app" + repaired},
		},
		"a partial copy is mended where it is, once": {
			[]release.Problem{lacks("image", "m1.example/app@"+string(d)), lacks("config", "m2.example/app@"+string(blob)), lacks("layer", "m2.example/app@"+string(blob))},
			[]string{image + "=m2.example/app" + repaired},
		},
		"a signature is copied by its own tag": {
			[]release.Problem{lacks("linux/arm64 signature", "m1.example/app"+signatureTag)},
			[]string{"source.example/app" + signatureTag + "=m1.example/app" + signatureTag},
		},
		"an image that no rule covers has no copy":            {[]release.Problem{{Part: "image"}}, []string{"uncovered"}},
		"nor has one that is known only by its mirror's name": {[]release.Problem{lacks("image", image)}, []string{"sourceless"}},
	} {
		t.Run(name, func(t *testing.T) {
			plan := (&release.Report{Components: []release.ImageReport{
				{Image: image, Status: release.Missing, Problems: test.problems},
				{Image: "source.example/other:v1", Status: release.Unknown, Problems: []release.Problem{lacks("image", "m1.example/other:v1")}},
			}}).Repairs()
			got := slices.Concat(slices.Repeat([]string{"uncovered"}, len(plan.Uncovered)), slices.Repeat([]string{"sourceless"}, len(plan.Sourceless)))
			for _, c := range plan.Copies {
				got = append(got, c.From.String()+"="+c.To.String())
			}
			NewWithT(t).Expect(got).To(Equal(test.want))
		})
	}
}
