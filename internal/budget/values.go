package budget

import "fmt"

// maxValues is more than a manifest of nothing but real layers has room for.
const maxValues = 1 << 17

// CheckValues refuses JSON with too many values. The three bytes "{}," can take a hundred once parsed, so a
// limit on size alone does not bound the memory.
func CheckValues(subject string, raw []byte) error {
	values, inString := 1, false
	for i := 0; i < len(raw) && values <= maxValues; i++ {
		switch c := raw[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case c == ',' && !inString:
			values++
		}
	}
	if values > maxValues {
		return fmt.Errorf("the %s has more than the limit of %d JSON values", subject, maxValues)
	}
	return nil
}
