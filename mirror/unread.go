package mirror

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

const (
	// mirrorListKey matches the key of a list of rules, without its final "s". listKeys makes the "s" optional, to
	// catch that typo.
	mirrorListKey = `(image(Digest|Tag)Mirror|repositoryDigestMirror|image(Digest|Content)Source)`
	listKeys      = mirrorListKey + `s?|(blocked|insecure|allowed)Registr(y|ies)`
	notReadHere   = "it seems to hold rules, but they are not read from there"
)

var (
	isListKey = regexp.MustCompile(`(?i)^(` + listKeys + `)$`)
	// mentionsRules finds rules in text that has not been parsed, whatever its format. An Ignition
	// config's are encoded, so it is known by the path that it writes.
	mentionsRules = regexp.MustCompile(`(?i)\[\[\s*registry(\.mirror)?\s*\]\]|\bregistry\s*=\s*\[|\[registries\.(block|insecure)\]|` +
		`\b(` + listKeys + `)\\?["']?\s*:|\bpath\\?["']?\s*:\s*\\?["']?` + regexp.QuoteMeta(nodesConf))
	// certainlyRules is stricter, since it makes a file that does not parse an error and not a warning.
	certainlyRules = regexp.MustCompile(`(?m)^\s*\[+\s*registry\b|(^\s*|")(` + mirrorListKey + `s|registries\.conf)"?\s*:`)
)

// warnOfUnread warns of everything in an object that looks like rules, however it is nested. It is
// called after the object's reader has taken out what it has read.
func (p position) warnOfUnread(object sitefile.Value) {
	// These fields are copies of the object, and would be reported as unread rules.
	object.Field("metadata").Take("managedFields")
	object.Annotations().Take("kubectl.kubernetes.io/last-applied-configuration")
	p.searchForRules(object, nil)
}

func (p position) searchForRules(v sitefile.Value, keys []string) {
	if p.file.warnings > maxWarnings {
		return
	}
	elements, _ := v.List()
	mirrors, _ := v.Field("mirrors").List()
	isNamedList := len(elements) > 0 && len(keys) > 0 && isListKey.MatchString(keys[len(keys)-1][1:])
	isNodesFile := strings.HasPrefix(v.Field("path").Text(), nodesConf) && v.Field("contents").IsSet()
	if isNamedList || isNodesFile || len(mirrors) > 0 && v.Field("source").IsSet() || p.holdsRules(v.AsString()) {
		if len(keys) > 0 {
			p = p.in("%s", printable.Short(strings.TrimPrefix(strings.Join(keys, ""), ".")))
		}
		p.warnf(notReadHere)
		return
	}
	for i, element := range elements {
		p.searchForRules(element, append(keys, "["+strconv.Itoa(i)+"]"))
	}
	for _, name := range v.Keys() {
		p.searchForRules(v.Field(name), append(keys, "."+name))
	}
}

// holdsRules reports whether a string is a file with rules: as it is, in base64 as in a Secret, or
// in a data URL as in an Ignition config.
func (p position) holdsRules(text string) bool {
	data, err := decodeDataURL(text)
	if err != nil {
		data, err = base64.StdEncoding.DecodeString(text)
	}
	if err != nil {
		return mentionsRules.MatchString(text)
	}
	if isGzip := bytes.HasPrefix(data, []byte{0x1f, 0x8b}); isGzip && p.file.searched < maxFileSize {
		data, _ = gunzip(data, maxFileSize-p.file.searched)
		p.file.searched += len(data)
	}
	return mentionsRules.Match(data)
}

// keysBut returns an object's keys other than the known ones, sorted and quoted.
func keysBut(object sitefile.Value, known ...string) (quoted []string) {
	for _, name := range object.Keys() {
		if !slices.Contains(known, name) {
			quoted = append(quoted, printable.Quote(name))
		}
	}
	return quoted
}
