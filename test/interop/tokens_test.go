//go:build interop

package interop_test

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/internal/testnet"
)

// tokenService issues the JSON web tokens that docker-registry takes, to the one user that it knows.
type tokenService struct{ pair testnet.Certificate }

type tokenAccess struct {
	Type    string   `json:"type"`
	Name    string   `json:"name"`
	Actions []string `json:"actions"`
}

func newTokenService() *tokenService {
	return &tokenService{must(testnet.SelfSigned("issuer.invalid"))}
}

func (s *tokenService) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if name, given, _ := req.BasicAuth(); name != user || given != password {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	var access []tokenAccess
	for _, scope := range req.URL.Query()["scope"] {
		if parts := strings.Split(scope, ":"); len(parts) == 3 {
			access = append(access, tokenAccess{parts[0], parts[1], strings.Split(parts[2], ",")})
		}
	}
	encode, now := base64.RawURLEncoding.EncodeToString, time.Now().Unix()
	header := fmt.Appendf(nil, `{"typ":"JWT","alg":"ES256","x5c":[%q]}`, base64.StdEncoding.EncodeToString(s.pair.TLS.Certificate[0]))
	claims := fmt.Appendf(nil, `{"iss":"interop","sub":%q,"aud":%q,"nbf":%d,"exp":%d,"access":%s}`, user, req.FormValue("service"), now-60, now+300, must(json.Marshal(access)))
	signed := encode(header) + "." + encode(claims)
	sum := sha256.Sum256([]byte(signed))
	r, sig, err := ecdsa.Sign(rand.Reader, s.pair.TLS.PrivateKey.(*ecdsa.PrivateKey), sum[:])
	must(0, err)
	w.Header().Set("Content-Type", "application/json")
	reply := struct {
		Token string `json:"token"`
	}{signed + "." + encode(append(r.FillBytes(make([]byte, 32)), sig.FillBytes(make([]byte, 32))...))}
	_ = json.NewEncoder(w).Encode(reply)
}
