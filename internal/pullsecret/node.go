package pullsecret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// NodeView is a pull secret as CRI-O reads it for a mirror, which is far less lenient than kubelet is.
type NodeView struct {
	config config
	all    *Secret
}

// ViewAsNode returns nil if the pull secret does not parse.
func ViewAsNode(pullSecret []byte) *NodeView {
	c, err := decode(pullSecret)
	if err != nil {
		return nil
	}
	return &NodeView{c, c.secret()}
}

// Differs returns a pull secret with only what a node would send for a repository, and says why that may not be
// enough. why is empty if a look-up has no other login to try. The view may be nil.
func (v *NodeView) Differs(host, repository string) (nodesSecret []byte, why string) {
	if v == nil {
		return nil, ""
	}
	all, _ := v.all.Logins(address.CanonicalHost(host), repository) // A broken entry has failed the look-up itself.
	key := v.keyFor(host, repository)
	var read struct {
		Auth          string `json:"auth"`
		IdentityToken string `json:"identitytoken,omitempty"`
	}
	_ = json.Unmarshal(v.config.Auths[key], &read) // An entry that is absent or broken has no login.
	decoded, err := base64.StdEncoding.DecodeString(read.Auth)
	switch {
	case len(all) == 0:
		return nil, ""
	case key == "":
		return nil, "no key in the pull secret is one that a node matches: want " + printable.Short(host) + ", with no final slash and no wildcard"
	case err != nil || !bytes.Contains(decoded, []byte(":")):
		return nil, "the pull secret's entry for " + printable.Short(address.Redact(key)) + ` needs "auth", in padded base64, since a node reads nothing else`
	case len(all) == 1 && all[0].RegistryToken == "":
		return nil, ""
	}
	entry, _ := json.Marshal(read) // These have only strings.
	nodesSecret, _ = json.Marshal(config{Auths: map[string]json.RawMessage{host: entry}})
	return nodesSecret, "a node tries only the pull secret's entry for " + printable.Short(address.Redact(key)) + ", which was refused: mend it or remove it"
}

// keyFor returns the repository's own key, or else that of a namespace, of the host, or of a URL at the host.
func (v *NodeView) keyFor(host, repository string) string {
	for key := host + "/" + repository; key != "."; key = path.Dir(key) {
		if v.config.Auths[key] != nil {
			return key
		}
	}
	for _, key := range slices.Sorted(maps.Keys(v.config.Auths)) {
		name := key
		if _, rest, hasScheme := strings.Cut(key, "://"); hasScheme {
			name, _, _ = strings.Cut(rest, "/")
		}
		if unalias(name) == unalias(host) {
			return key
		}
	}
	return ""
}
