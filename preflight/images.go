package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// verdict is what some images' reports come to. Its severity is empty if they are all there.
type verdict struct {
	severity Severity
	// text names the images that are not, and the first one's cause.
	text string
	// needsRule and isRefused say that mirroring again would not be enough.
	needsRule, isRefused bool
}

func wasSentEarlier(image release.ImageReport) bool {
	return !slices.ContainsFunc(image.Problems, func(p release.Problem) bool { return !errors.Is(p.Err, errclass.ErrSentEarlier) })
}

func judge(images ...release.ImageReport) verdict {
	bySeverity := map[Severity][]release.ImageReport{}
	for _, image := range images {
		switch {
		case image.Status == release.Present:
		case image.Status == release.Missing:
			bySeverity[Blocking] = append(bySeverity[Blocking], image)
		case wasSentEarlier(image):
			bySeverity[Warning] = append(bySeverity[Warning], image)
		default:
			bySeverity[Undecided] = append(bySeverity[Undecided], image)
		}
	}
	for _, severity := range severities {
		if lacking := bySeverity[severity]; len(lacking) > 0 {
			return describeLacking(severity, lacking)
		}
	}
	return verdict{}
}

func describeLacking(severity Severity, lacking []release.ImageReport) verdict {
	var names []string
	for _, image := range lacking {
		name, _, _ := strings.Cut(image.Image, "@")
		names = append(names, cmp.Or(image.Name, name))
	}
	state := map[Severity]string{Blocking: "missing", Undecided: "not known to be there", Warning: "sent earlier, and not judged"}[severity]
	v := verdict{severity: severity, text: fmt.Sprintf("%s %s: %s", printable.Count(len(lacking), "image"), state, printable.Some(names))}
	if problems := lacking[0].Problems; len(problems) > 0 && severity != Warning {
		last := problems[len(problems)-1]
		v.isRefused = errors.Is(last.Err, errclass.ErrRefusedByNodes)
		v.needsRule = !v.isRefused && last.Location == metadata.Reference{}
		v.text += " (" + last.Part + ": " + causeOf(last.Err) + ")"
	}
	return v
}

// causeOf leaves out the image's name, which is long and has been said.
func causeOf(err error) string {
	lookup, ok := errors.AsType[*metadata.Error](err)
	if !ok {
		return err.Error()
	}
	nameless := *lookup
	nameless.Ref, nameless.DigestOnlyRule = "", ""
	return nameless.Error()
}

// advise says how to mend it. what is such as "the release".
func (c *checker) advise(v verdict, what string) string {
	switch {
	case v.severity == Warning && c.drive != nil:
		return checkAfterPush
	case v.severity == Warning:
		return ""
	case v.severity == Undecided:
		return checkAgain
	case v.isRefused:
		return "Change that setting of the cluster" + dumpAgain + "."
	case v.needsRule:
		return "Mirror " + what + ", and keep a mirror rule for it in the cluster."
	case c.drive != nil:
		return "Run oc-mirror again for " + what + ", with its signatures and for the nodes' architectures."
	}
	return "Mirror " + what + " again, with its signatures and for the nodes' architectures."
}

// reportImages adds what a check of images has found.
func (c *checker) reportImages(topic Topic, subject, what string, found *release.Report, err error) {
	if found == nil {
		c.add(topic, Undecided, subject, "it could not be checked: "+err.Error(), "")
		return
	}
	images := found.Components
	if found.Release.Image != "" {
		images = append([]release.ImageReport{found.Release}, images...)
		images[0].Name = "the release"
	}
	v := judge(images...)
	if v.severity == "" && found.PayloadErr != nil {
		v = verdict{severity: severityOf(found.PayloadErr, Blocking), text: "its payload could not be read: " + causeOf(found.PayloadErr)}
	}
	if v.severity != "" {
		c.add(topic, v.severity, subject, v.text, c.advise(v, what))
	}
	c.addWarnings(topic, found.Warnings)
}

// addWarnings files the checks' caveats under one subject. Most come from every check alike, and a report has each once.
func (c *checker) addWarnings(topic Topic, warnings []string) {
	for _, warning := range warnings {
		c.add(topic, Warning, "images", warning, "")
	}
}
