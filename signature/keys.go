package signature

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/signature/internal/pgp"
)

// maxKeys limits the keys and policies in one [Keys], each of which may be tried on every signature.
const maxKeys = 256

var (
	lineEndings    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	objectMarker   = regexp.MustCompile(`(?m)(^[ -]*|["'{ ])(kind|` + keyringPrefix + `[\w.-]*)["']?\s*:`)
	errNoKey       = errors.New("it holds no OpenPGP or PEM public key, verification ConfigMap or ClusterImagePolicy")
	errTooManyKeys = fmt.Errorf("there are more than the limit of %d keys", maxKeys)
)

// Keys says which signatures an image needs. It is immutable, and safe for concurrent use.
type Keys struct {
	keyrings []keyring
	pemKeys  []signing.PublicKey
	policies signing.Policies
}

// ParseKeys reads the contents of files in any of these formats, which it tells apart by content:
//
//   - OpenPGP public keys, armoured or binary. Any one of them suffices.
//   - The verification ConfigMap. Each of its keyrings needs a signature by one of its keys.
//   - PEM public keys, for sigstore. Any one of them suffices.
//   - ClusterImagePolicies. All those with the most specific scope that covers the image must pass,
//     and an image that none covers is not verified.
//
// Objects may be YAML or JSON, in lists, and among unrelated objects. An image must satisfy each of
// the four that is given. A file with no key, with a private key, or over 4 MiB is an error.
func ParseKeys(files ...[]byte) (*Keys, error) {
	var r keyReader
	for i, file := range files {
		if err := r.addFile(file); err != nil {
			return nil, fmt.Errorf("key file %d: %w", i+1, err)
		}
	}
	return r.result()
}

// LoadKeys is [ParseKeys] for files on disk.
func LoadKeys(paths ...string) (*Keys, error) {
	var r keyReader
	for _, path := range paths {
		file, err := sitefile.Read(path, sitefile.MaxFileSize)
		if err == nil {
			err = r.addFile(file)
		}
		if err != nil {
			return nil, inFile(path, err)
		}
	}
	return r.result()
}

// inFile puts a path before an error, once and safe to print.
func inFile(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", printable.Short(address.Redact(path)), err)
}

func (k *Keys) needSigstore() bool { return len(k.pemKeys) > 0 || len(k.policies) > 0 }

// policiesFor returns all that an image's sigstore signatures must satisfy.
func (k *Keys) policiesFor(ref metadata.Reference) (signing.Policies, error) {
	policies := k.policies.For(ref)
	if len(k.policies) > 0 {
		if err := policies.Verifiable(); err != nil {
			return nil, err
		}
	}
	if len(k.pemKeys) > 0 {
		policies = append(policies, signing.KeyPolicy(k.pemKeys))
	}
	return policies, nil
}

// keyReader builds [Keys] from files.
type keyReader struct {
	Keys
	// loose are the OpenPGP keys that are in no ConfigMap. Together they are one keyring.
	loose pgp.Keyring
}

func (r *keyReader) count() int {
	count := len(r.loose) + len(r.pemKeys) + len(r.policies)
	for _, ring := range r.keyrings {
		count += len(ring.keys)
	}
	return count
}

func (r *keyReader) result() (*Keys, error) {
	if r.count() == 0 {
		return nil, errors.New("no key is given")
	}
	if len(r.loose) > 0 {
		r.keyrings = append(r.keyrings, keyring{keys: r.loose})
	}
	return &r.Keys, nil
}

func (r *keyReader) addFile(file []byte) (err error) {
	before := r.count()
	switch text := []byte(lineEndings.Replace(string(sitefile.Text(file)))); {
	case len(file) > sitefile.MaxFileSize:
		err = sitefile.ErrTooLarge
	case pgp.IsKeyring(file):
		err = r.addLoose(file)
	case objectMarker.Match(text):
		err = r.addObjects(text)
	default:
		err = r.addBlocks(text)
	}
	switch {
	case err != nil:
		return err
	case r.count() == before:
		return errNoKey
	case r.count() > maxKeys:
		return errTooManyKeys
	}
	return nil
}

func (r *keyReader) addLoose(packets []byte) error {
	keys, err := pgp.ReadKeyring(packets)
	r.loose = append(r.loose, keys...)
	return err
}

func (r *keyReader) addBlocks(text []byte) error {
	packets, pemBlocks, err := splitArmor(text)
	if err != nil {
		return err
	}
	for _, block := range pemBlocks {
		key, err := signing.ParsePublicKey(block)
		if err != nil {
			return err
		}
		r.pemKeys = append(r.pemKeys, key)
	}
	if len(packets) == 0 {
		return nil
	}
	return r.addLoose(packets)
}

func (r *keyReader) addObjects(text []byte) error {
	// An unindented key could parse as a plain-text YAML document and be ignored, so that no signature by it would
	// be required.
	if bytes.HasPrefix(text, []byte("-----BEGIN ")) || bytes.Contains(text, []byte("\n-----BEGIN ")) {
		return errors.New("it has a key outside its objects: indent the key, or give it a file of its own")
	}
	objects, err := sitefile.ParseObjects(text)
	if err != nil {
		return err
	}
	for _, object := range objects {
		switch {
		case object.Kind() == signing.PolicyKind:
			policy, err := signing.ParsePolicy(object)
			if err != nil {
				return err
			}
			if len(policy.Scopes) == 0 {
				return policy.Unsupported // With no scope it matches no image, so Verify would never report it.
			}
			r.policies = append(r.policies, policy)
		case object.MayBeConfigMap():
			keyrings, err := keyringsIn(object, pgp.ReadKeyring)
			if err != nil {
				return err
			}
			r.keyrings = append(r.keyrings, keyrings...)
		}
	}
	return nil
}
