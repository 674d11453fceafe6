package pullsecret

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// LocalLogins returns the user's own logins for a repository, from the first of podman's and
// Docker's files that has any.
func LocalLogins(ctx context.Context, host, repository string) ([]Login, error) {
	var firstErr error
	for _, path := range localFiles() {
		logins, err := loginsInFile(ctx, path, host, repository)
		if len(logins) > 0 {
			return logins, nil
		}
		if err != nil && firstErr == nil {
			firstErr = fmt.Errorf("%s: %w", printable.Text(path), err)
		}
	}
	return nil, firstErr
}

// localFiles is the order of containers-auth.json(5).
func localFiles() []string {
	if named := os.Getenv("REGISTRY_AUTH_FILE"); named != "" {
		return []string{named}
	}
	var paths []string
	addUnder := func(dir string, elements ...string) {
		if dir != "" {
			paths = append(paths, filepath.Join(dir, filepath.Join(elements...)))
		}
	}
	home, _ := os.UserHomeDir() // A user without one has no files there.
	addUnderEither := func(variable, inHome string, elements ...string) {
		if dir := os.Getenv(variable); dir != "" {
			addUnder(dir, elements...)
		} else {
			addUnder(home, inHome, filepath.Join(elements...))
		}
	}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		addUnder(dir, "containers", "auth.json")
	} else {
		addUnder("/run/containers", strconv.Itoa(os.Getuid()), "auth.json")
	}
	addUnderEither("XDG_CONFIG_HOME", ".config", "containers", "auth.json")
	addUnderEither("DOCKER_CONFIG", ".docker", "config.json")
	addUnder(home, ".dockercfg")
	return paths
}

func loginsInFile(ctx context.Context, path, host, repository string) ([]Login, error) {
	data, err := sitefile.Read(path, MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	c, err := decode(data)
	if err != nil {
		return nil, err
	}
	logins, err := c.secret().Logins(host, repository)
	if helper, server := c.helperFor(host); helper != "" {
		login, helperErr := askHelper(ctx, helper, server)
		if login != (Login{}) {
			logins = append([]Login{login}, logins...)
		}
		err = cmp.Or(helperErr, err)
	}
	return logins, err
}

// helperFor returns the helper for a host, and the name under which Docker stores its login.
func (c config) helperFor(host string) (helper, server string) {
	server = host
	if unalias(host) == address.DockerHub {
		server = "https://index.docker.io/v1/"
	}
	if helper := c.CredHelpers[host]; helper != "" {
		return helper, host
	}
	return cmp.Or(c.CredHelpers[server], c.CredsStore), server
}

func askHelper(ctx context.Context, helper, server string) (Login, error) {
	program := "docker-credential-" + helper
	fail := func(cause string) error {
		return fmt.Errorf("the credential helper %s %s", printable.Quote(program), cause)
	}
	if strings.ContainsAny(helper, `/\`) {
		return Login{}, fail("is a path, not a name")
	}
	command := exec.CommandContext(ctx, program, "get") //nolint:gosec // The user's own file names it.
	command.Stdin, command.WaitDelay = strings.NewReader(server), time.Second
	output, err := command.Output()
	var reply struct{ Username, Secret string }
	switch {
	case bytes.Contains(output, []byte("credentials not found in native keychain")):
		return Login{}, nil
	case errors.Is(err, exec.ErrNotFound):
		return Login{}, fail("is not installed")
	case err != nil:
		return Login{}, fail("failed") // Its output may hold a secret.
	case json.Unmarshal(output, &reply) != nil:
		return Login{}, fail("did not print a login")
	case reply.Username == "<token>":
		return Login{IdentityToken: reply.Secret}, nil
	}
	return Login{Username: reply.Username, Password: reply.Secret}, nil
}
