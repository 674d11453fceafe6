package remote

import "github.com/releasemeta/releasemeta/registryclient/internal/auth"

// Progress is how far one read has got at one place, so that a retry repeats only the request that failed.
// The zero value is the start.
type Progress struct {
	session auth.Session
	pages   tagPages
}

// Step tells apart the requests that one read may take.
type Step struct {
	page  int
	login auth.Step
}

// Step returns the step that the latest request belongs to.
func (p *Progress) Step() Step { return Step{len(p.pages.read), p.session.Step} }

// HasPages reports whether a part of a tag list has been read, which another place would have to send again.
func (p *Progress) HasPages() bool { return len(p.pages.read) > 0 }
