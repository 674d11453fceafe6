package signing_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

func FuzzConfigMaps(f *testing.F) {
	f.Add("kind: ConfigMap\nbinaryData: {sha256-0-1: eA==}")
	f.Add(`{"kind": "ConfigMap", "binaryData": {"sha256-0-\u001b": "!"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := sitefile.ParseObjects([]byte(text))
		if err != nil {
			return
		}
		store, err := signing.ReadConfigMaps(objects)
		if err != nil {
			return
		}
		if _, err := store.Signatures(t.Context(), "sha256:0"); err != nil {
			NewWithT(t).Expect(err).To(And(MatchError(metadata.ErrInvalidContent), MatchError(printable.Text(err.Error()))))
		}
	})
}
