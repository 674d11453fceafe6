package auth

import (
	"strings"

	"golang.org/x/net/http/httpguts"
)

// offer is one challenge of a WWW-Authenticate header. Its scheme and parameter names are lower case.
type offer struct {
	scheme     string
	parameters map[string]string
}

// parseOffers reads a WWW-Authenticate header by the grammar of RFC 9110, section 11.6.1: a list in
// which an element is either a scheme, perhaps with a first parameter, or a further parameter. What
// does not parse is skipped, up to the next comma.
func parseOffers(header string) (offers []offer) {
	for rest := header; rest != ""; _, rest, _ = strings.Cut(rest, ",") {
		var name string
		name, rest = cutToken(rest)
		if name != "" && !strings.HasPrefix(rest, "=") {
			offers = append(offers, offer{strings.ToLower(name), map[string]string{}})
			name, rest = cutToken(rest)
		}
		afterEquals, isParameter := strings.CutPrefix(rest, "=")
		if !isParameter {
			continue
		}
		var value string
		value, rest = cutValue(strings.TrimLeft(afterEquals, " \t"))
		if len(offers) > 0 && name != "" {
			offers[len(offers)-1].parameters[strings.ToLower(name)] = value
		}
	}
	return offers
}

// cutToken returns the token at the start of s, and what follows it, without the white space around it.
func cutToken(s string) (token, rest string) {
	s = strings.TrimLeft(s, " \t")
	rest = strings.TrimLeftFunc(s, httpguts.IsTokenRune)
	return s[:len(s)-len(rest)], strings.TrimLeft(rest, " \t")
}

// cutValue returns the quoted string at the start of s. Without quotes it takes more than a token,
// since some registries leave a URL bare.
func cutValue(s string) (value, rest string) {
	if !strings.HasPrefix(s, `"`) {
		end := strings.IndexAny(s+",", ", \t")
		return strings.Clone(s[:end]), s[end:] // The clone lets go of the rest of the header.
	}
	var unquoted strings.Builder
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return unquoted.String(), s[i+1:]
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		unquoted.WriteByte(s[i])
	}
	return "", ""
}
