package signature

// PinnedKeys is ReleaseKeys for other fingerprints, since no test can sign as Red Hat.
var PinnedKeys = pinnedKeys

// ParseFile is LoadStore for the content of one file.
var ParseFile = parseFile
