// Site writes a small disconnected site into a directory: a drive, oc-mirror's cluster-resources and a cluster's objects.
// It then serves the site's mirror on loopback, so that every command can be tried with no cluster.
package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/demosite"
	"github.com/releasemeta/releasemeta/internal/printable"
)

const instructions = `The site is in %[1]s, and its mirror is at %[2]s until you press Ctrl-C.

In another terminal, in this clone:

  go build -o %[1]s/ ./cmd/releasemeta && cd %[1]s
  ./releasemeta preflight 4.18.3 --cluster cluster.yaml --apply cluster-resources --key release-key.asc

Without --apply it is blocked, since the cluster has no signatures yet. Also try:

  ./releasemeta check --from drive --deep
  ./releasemeta preflight 4.18.3 --cluster cluster.yaml --from drive --key release-key.asc
  ./releasemeta upgrade path 4.17.9 4.18.3 --cluster cluster.yaml --cluster cluster-resources
  ./releasemeta catalog check %[2]s/redhat/redhat-operator-index:v4.18 --cluster cluster.yaml
`

func main() {
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprintln(os.Stderr, "usage: site DIR")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "site:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, stdout io.Writer) error {
	// A real site has files of the same names, which must not be overwritten.
	const marker = ".example-site"
	entries, _ := os.ReadDir(dir) // Writing meets the same error.
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == marker }) {
		return fmt.Errorf("%s is not empty", dir)
	}
	registry := fake.NewRegistry()
	server, err := registry.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer server.Close()
	site := demosite.New(registry, server.Host, server.CABundle)
	site.Files[marker] = ""
	for name, content := range site.Drive.Tars() {
		site.Files["drive/"+name] = content
	}
	if err := site.Write(dir); err != nil {
		return err
	}
	fmt.Fprintf(stdout, instructions, printable.ShellWord(dir), server.Host)
	<-ctx.Done()
	return nil
}
