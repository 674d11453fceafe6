package pullsecret

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Merge returns one .dockerconfigjson with every login of the secrets. Where two have different
// logins under one key, the later one's key gains a trailing slash: it then covers the same
// repositories, and is tried second. A secret that does not parse is left out, and is the error.
func Merge(secrets ...[]byte) ([]byte, error) {
	merged := config{Auths: map[string]json.RawMessage{}}
	var skipped error
	for i, secret := range secrets {
		c, err := decode(secret)
		if err != nil {
			skipped = cmp.Or(skipped, fmt.Errorf("secret %d of %d: %w", i+1, len(secrets), err))
		}
		for _, key := range slices.Sorted(maps.Keys(c.Auths)) {
			raw := c.Auths[key]
			for others := 1; merged.Auths[key] != nil && !sameLogin(merged.Auths[key], raw); others++ {
				if others == maxLogins {
					return nil, fmt.Errorf("one key has more than the limit of %d logins", maxLogins)
				}
				key += "/"
			}
			merged.Auths[key] = raw
		}
	}
	data, err := json.Marshal(merged)
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the merged secret: %w", errTooLarge)
	}
	return data, cmp.Or(err, skipped)
}

func sameLogin(a, b json.RawMessage) bool {
	loginA, errA := parseLogin(a)
	loginB, errB := parseLogin(b)
	return errA == nil && errB == nil && loginA == loginB
}
