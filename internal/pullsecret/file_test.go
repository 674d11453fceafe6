package pullsecret_test

import (
	"encoding/base64"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// The forms of a pull secret itself are tested through the client, in package registryclient.
const secret = `{"auths":{"r.example":{"username":"user","password":"s3cr3t"}}}`

var (
	encoded = base64.StdEncoding.EncodeToString([]byte(secret))
	files   = map[string]string{
		"a pull secret":        secret + "\n",
		"with a comment":       "# From the console\n" + secret + "\n",
		"a Secret":             "kind: Secret\ndata:\n  .dockerconfigjson: " + encoded + "\n",
		"a Secret in JSON":     `{"kind":"Secret","data":{".dockerconfigjson":"` + encoded + `"}}` + "\n",
		"stringData over data": "kind: Secret\ndata: {.dockerconfigjson: e30=}\nstringData:\n  .dockerconfigjson: '" + secret + "'\n",
		"the legacy key":       "kind: Secret\nstringData:\n  .dockercfg: '{\"r.example\":{\"auth\":\"dXNlcjpzM2NyM3Q=\"}}'\n",
		"a list from the API":  "kind: SecretList\nitems:\n- data: {.dockerconfigjson: " + encoded + "}\n",
		"among other objects":  "---\nkind: Namespace\n---\n---\nkind: List\nitems:\n- kind: Secret\n  data: {.dockerconfigjson: " + encoded + "}\n",
	}
)

func TestFromFile(t *testing.T) {
	for name, text := range files {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n\r\n"} {
				data, err := pullsecret.FromFile([]byte(saved))
				g.Expect(err).To(Succeed())
				parsed, err := pullsecret.Parse(data)
				g.Expect(err).To(Succeed())
				g.Expect(parsed.Logins("r.example", "app")).To(Equal([]pullsecret.Login{{Username: "user", Password: "s3cr3t"}}))
			}
		})
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"\n":                   "it is empty",
		secret[:len(secret)-1]: "it is not JSON",
		encoded:                "not encoded in base64",
		"kind: Secret\nstringData:\n  .dockerconfigjson: " + secret: "line 3: cannot unmarshal !!map into string",
		"kind: Secret\ndata: {password: s3cr3t}":                    "holds no Secret with a .dockerconfigjson",
		"kind: Secret\ndata: {.dockerconfigjson: s3cr3t!}":          "is not base64",
		"kind: Secret\nstringData: {.dockerconfigjson: s3cr3t}":     "it is not JSON",
		strings.Repeat(" ", sitefile.MaxFileSize+1):                 "larger than the limit",
	} {
		_, err := pullsecret.FromFile([]byte(text))
		NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring(want), Not(ContainSubstring("s3cr3t")))))
	}
}

func FuzzFromFile(f *testing.F) {
	for _, text := range files {
		f.Add([]byte(text))
	}
	f.Add([]byte(`{"https://*.ex[a]mple/v1/app":{"auth":"YTpi"},"[fd00::1":{"identitytoken":"x"}}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		g := NewWithT(t)
		data, err := pullsecret.FromFile(file)
		if err != nil {
			return
		}
		// Merging a secret with itself changes nothing.
		once, err := pullsecret.Parse(data)
		g.Expect(err).To(Succeed())
		merged, err := pullsecret.Merge(data, data)
		g.Expect(err).To(Succeed())
		twice, err := pullsecret.Parse(merged)
		g.Expect(err).To(Succeed())
		want, _ := once.Logins("r.example", "app")
		got, _ := twice.Logins("r.example", "app")
		g.Expect(got).To(Equal(want))
	})
}
