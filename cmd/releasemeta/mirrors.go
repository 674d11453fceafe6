package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

type explanationJSON struct {
	Rule       string          `json:"rule"`
	Candidates []candidateJSON `json:"candidates"`
	Omitted    []omissionJSON  `json:"omitted"`
}

type candidateJSON struct {
	Ref      string `json:"ref"`
	Mirror   bool   `json:"mirror"`
	Insecure bool   `json:"insecure"`
}

type omissionJSON struct {
	Rule     string                `json:"rule"`
	Location string                `json:"location"`
	Reason   mirror.OmissionReason `json:"reason"`
}

func (a *app) mirrorsCommand() *cobra.Command {
	return a.leaf(&cobra.Command{
		Use:   "mirrors REF",
		Short: "Print the places where a node would look for an image",
		Long: `Print the places where a node would look for REF, in order, one a line. It uses no
network. With -v it also says which rule matched, and which mirrors were left out and why.`,
		Example: `  releasemeta mirrors -v registry.redhat.io/ubi9/ubi:latest --mirrors cluster-resources/
  releasemeta mirrors alpine --mirrors /etc/containers/registries.conf \
      --mirrors /etc/containers/registries.conf.d`,
	}, a.mirrors)
}

func (a *app) mirrors(_ context.Context, args []string) error {
	if a.disk != nil {
		return badInput("--from: mirrors reads no image")
	}
	ref, err := metadata.ParseReference(args[0])
	if err != nil {
		return err
	}
	x := a.rules.Explain(ref)
	if a.flags.verbose {
		a.explain(x)
	}
	if err := a.printCandidates(x); err != nil || len(x.Candidates) > 0 {
		return err
	}
	detail := "the rule for " + x.Source + " leaves no place to look"
	return &metadata.Error{Ref: args[0], Err: metadata.ErrNotFound, Detail: detail, DigestOnlyRule: x.DigestOnlyRule}
}

func (a *app) printCandidates(x mirror.Explanation) error {
	var text report
	out := explanationJSON{Rule: x.Source, Candidates: []candidateJSON{}, Omitted: []omissionJSON{}}
	for _, c := range x.Candidates {
		text.row(c.String())
		out.Candidates = append(out.Candidates, candidateJSON{c.String(), c.Mirror, c.Insecure})
	}
	for _, o := range x.Omitted {
		out.Omitted = append(out.Omitted, omissionJSON{o.Source, o.Location, o.Reason})
	}
	return printResult(a, out, &text)
}

func (a *app) explain(x mirror.Explanation) {
	fmt.Fprintln(a.stderr, "Matching rule:", cmp.Or(x.Source, "none"))
	for _, o := range x.Omitted {
		why := map[mirror.OmissionReason]string{
			mirror.OmittedDigestsOnly: "it serves digests only (--mirror-tags lets it serve tags)",
			mirror.OmittedTagsOnly:    "it serves tags only",
			mirror.OmittedForbidden:   "it is blocked (NeverContactSource)",
			mirror.OmittedOutranked:   "its rule, for " + o.Source + ", is hidden by the matching one",
			mirror.OmittedInvalidName: "the image would have no valid, full name there",
		}
		fmt.Fprintf(a.stderr, "Left out %s: %s\n", o.Location, why[o.Reason])
	}
}
