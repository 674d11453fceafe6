package mirror

import (
	"errors"
	"slices"
	"strings"
)

// A node loads almost any name in a registries.conf, and only fails the pulls that use a bad one. So
// the few faults that stop it from loading the file are errors here, and the rest are warnings. The exception is a URL or
// an empty mirror in an entry whose prefix matches no image: it is never used, and for compatibility the file must load.

// rule returns the entry as a rule, or the zero Rule if it can match no image.
func (r confRegistry) rule(p position) (Rule, error) {
	if fault := r.faultOnLoading(); fault != nil {
		if err := p.refuse(fault); err != nil {
			return Rule{}, err
		}
		if r.Blocked && r.canMatch() {
			return Rule{Source: r.Prefix, NeverContactSource: true}, nil // The ban is kept all the same.
		}
		return Rule{}, nil
	}
	rule := Rule{Source: r.Prefix, NeverContactSource: r.Blocked, Insecure: r.Insecure}
	var mirrorErr error
	if rule.Mirrors, mirrorErr = r.mirrors(p); mirrorErr != nil {
		return Rule{}, mirrorErr
	}
	if err := checkSource(r.Prefix); err != nil {
		p.warnf("%v, so it matches no image", err) // A pull looks up the name without its tag or digest.
		if hasScheme(r.Location) || slices.ContainsFunc(r.Mirrors, confMirror.stopsLoading) {
			p.warnf("a location is empty or starts with http:// or https://, so a node refuses the whole file")
		}
		return Rule{}, nil
	}
	if r.Location != "" && r.Location != r.Prefix {
		if err := checkLocation("location", r.Location); err != nil {
			p.warnf("%v, so only the entry's mirrors are asked", err)
			rule.invalidLocation = true
		} else {
			rule.Location = r.Location
		}
	}
	// A node does not object to a blocked prefix among its own mirrors; it never gets to ask it.
	rule.Mirrors = slices.DeleteFunc(rule.Mirrors, func(m Mirror) bool { return rule.NeverContactSource && samePrefix(m.Location, rule.Source) })
	if len(rule.Mirrors) == 0 {
		rule.Mirrors = nil
	}
	return rule, nil
}

func (r confRegistry) canMatch() bool { return checkSource(r.Prefix) == nil }

func (r confRegistry) faultOnLoading() error {
	isWildcard := strings.HasPrefix(r.Prefix, "*.")
	switch {
	case hasScheme(r.Prefix), isWildcard && strings.ContainsAny(r.Prefix, "/:@") && r.Prefix != r.Location:
		return checkSource(r.Prefix)
	case hasScheme(r.Location) && r.canMatch():
		return checkLocation("location", r.Location)
	case r.Location == "" && !isWildcard:
		return badValue("prefix", r.Prefix, errors.New("it needs a location, unless it is *.domain"))
	case r.PullFromMirror != "":
		return errors.New("pull-from-mirror belongs in a [[registry.mirror]]")
	}
	return nil
}

func (r confRegistry) mirrors(p position) (mirrors []Mirror, err error) {
	for _, m := range r.Mirrors {
		location := strings.TrimRight(m.Location, "/")
		mode, modeFault := m.mode(r.MirrorByDigestOnly)
		switch fault := checkLocation("mirror", location); {
		case modeFault != nil:
			err = p.refuse(modeFault)
		case m.stopsLoading() && r.canMatch():
			err = p.refuse(fault)
		case fault != nil:
			p.warnf("%v, so it is left out", fault)
		default:
			mirrors = append(mirrors, Mirror{Location: location, Mode: mode, Insecure: m.Insecure})
		}
		if err != nil {
			return nil, err
		}
	}
	return mirrors, nil
}

// stopsLoading reports whether a node refuses a file for this mirror's location.
func (m confMirror) stopsLoading() bool {
	location := strings.TrimRight(m.Location, "/")
	return location == "" || hasScheme(location)
}

func (m confMirror) mode(digestOnly bool) (Mode, error) {
	switch {
	case digestOnly && m.PullFromMirror != "":
		return 0, badValue("pull-from-mirror", m.PullFromMirror, errors.New("it cannot be combined with mirror-by-digest-only"))
	case digestOnly, m.PullFromMirror == "digest-only":
		return DigestsOnly, nil
	case m.PullFromMirror == "tag-only":
		return TagsOnly, nil
	case m.PullFromMirror == "", m.PullFromMirror == "all":
		return TagsAndDigests, nil
	}
	return 0, badValue("pull-from-mirror", m.PullFromMirror, errors.New("want all, digest-only or tag-only"))
}

func hasScheme(name string) bool {
	return strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://")
}
