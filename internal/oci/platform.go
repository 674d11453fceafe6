package oci

import (
	"cmp"
	"runtime"
	"strconv"
	"strings"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// DefaultPlatform is what a look-up picks when it names no platform. Clusters run Linux, whatever the
// caller runs.
func DefaultPlatform() ocispec.Platform {
	return NormalizePlatform(ocispec.Platform{Architecture: runtime.GOARCH})
}

// NormalizePlatform gives a platform its one spelling. A missing OS is Linux.
func NormalizePlatform(p ocispec.Platform) ocispec.Platform {
	p.OS = cmp.Or(p.OS, "linux")
	p = platforms.Normalize(p)
	if p.Architecture == "arm64" {
		switch p.Variant {
		case "8.0", "v8.0":
			p.Variant = ""
		case "9", "9.0", "v9.0":
			p.Variant = "v9"
		}
	}
	return p
}

// FormatPlatform returns os/architecture[/variant], with the OS version if there is one.
func FormatPlatform(p ocispec.Platform) string {
	return platforms.FormatAll(NormalizePlatform(p))
}

// RunsOn reports whether an image built for have runs on want. Unlike containerd, it never crosses
// to another architecture, such as from amd64 to 386.
func RunsOn(have, want ocispec.Platform) bool {
	have, want = NormalizePlatform(have), NormalizePlatform(want)
	return have.OS == want.OS && have.Architecture == want.Architecture &&
		variantRuns(have, want) &&
		(want.OS != "windows" || windowsRuns(windowsBuild(have), windowsBuild(want)))
}

// BestEntry returns the position of the entry that suits want best, or -1. Ties go to the earlier
// entry, and entries that declare no platform are not considered.
func BestEntry(entries []*ocispec.Descriptor, want ocispec.Platform) int {
	best := -1
	for i, entry := range entries {
		if DeclaresPlatform(entry) && RunsOn(*entry.Platform, want) && (best < 0 || newer(*entry.Platform, *entries[best].Platform, want)) {
			best = i
		}
	}
	return best
}

// NodesEntry is [BestEntry], but among equals it takes one that is compressed with zstd, as a node does.
func NodesEntry(entries []*ocispec.Descriptor, want ocispec.Platform) int {
	best := BestEntry(entries, want)
	if best < 0 {
		return best
	}
	for i, entry := range entries {
		isZstd := entry.Annotations["io.github.containers.compression.zstd"] == "true"
		if isZstd && DeclaresPlatform(entry) && FormatPlatform(*entry.Platform) == FormatPlatform(*entries[best].Platform) {
			return i
		}
	}
	return best
}

// DeclaresPlatform reports whether an index entry states its platform. If not, only its content can tell.
func DeclaresPlatform(entry *ocispec.Descriptor) bool {
	return entry.Platform != nil && entry.Platform.Architecture != ""
}

func newer(a, b, want ocispec.Platform) bool {
	levelA, _ := variantLevel(NormalizePlatform(a))
	levelB, _ := variantLevel(NormalizePlatform(b))
	if levelA != levelB {
		return levelA > levelB
	}
	return want.OSVersion != "" && windowsBuild(a) > windowsBuild(b)
}

func variantRuns(have, want ocispec.Platform) bool {
	haveLevel, haveOrdered := variantLevel(have)
	wantLevel, wantOrdered := variantLevel(want)
	switch {
	case !haveOrdered || !wantOrdered:
		return have.Variant == want.Variant
	case want.Architecture == "arm64" && wantLevel/100 == 9 && haveLevel/100 == 8:
		return haveLevel%100 <= wantLevel%100+5 // Armv9.x includes Armv8.(x+5).
	default:
		return haveLevel <= wantLevel
	}
}

// variantLevel orders the variants of the architectures whose later ones run the earlier ones'
// code: v8.2 is 802.
func variantLevel(p ocispec.Platform) (level int, ordered bool) {
	variant := p.Variant
	switch p.Architecture {
	case "amd64":
		variant = cmp.Or(variant, "v1")
	case "arm64":
		variant = cmp.Or(variant, "v8")
	case "arm":
	default:
		return 0, false
	}
	majorText, minorText, _ := strings.Cut(strings.TrimPrefix(variant, "v"), ".")
	major, majorErr := strconv.ParseUint(majorText, 10, 8)
	minor, minorErr := strconv.ParseUint(cmp.Or(minorText, "0"), 10, 6)
	return int(major)*100 + int(minor), majorErr == nil && minorErr == nil
}

// windowsBuild returns the build in 10.0.<build>.<revision>, or 0.
func windowsBuild(p ocispec.Platform) int {
	text, _, _ := strings.Cut(strings.TrimPrefix(p.OSVersion, "10.0."), ".")
	if text == "" {
		return 0
	}
	build, _ := strconv.Atoi(text)
	return build
}

// windowsRuns applies Microsoft's rule: from Server 2022 on, a host runs images from the
// long-term release before it up to its own build. Older hosts run only their own.
func windowsRuns(image, host int) bool {
	const server2022, server2025 = 20348, 26100
	switch {
	case image == 0 || host == 0:
		return true
	case host < server2022:
		return image == host
	case host > server2025:
		return server2025 <= image && image <= host
	default:
		return server2022 <= image && image <= host
	}
}
