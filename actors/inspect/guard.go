package inspect

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"strings"
)

// Guard protects the TCP port. The token comes as a bearer token, or from a browser as the
// password of any user name.
func Guard(secret string, next http.Handler) http.Handler {
	wanted := sha256.Sum256([]byte(secret))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if !bearer {
			_, token, _ = r.BasicAuth()
		}
		given := sha256.Sum256([]byte(token))
		switch {
		case secret == "" && !namesLoopback(r.Host):
			// A web site could otherwise read the port, by pointing its own name at 127.0.0.1.
			http.Error(w, "without [ovnlb] web_token, use localhost or a loopback address",
				http.StatusMisdirectedRequest)
		case secret != "" && subtle.ConstantTimeCompare(given[:], wanted[:]) != 1:
			w.Header().Set("WWW-Authenticate", `Basic realm="ovnlb"`)
			http.Error(w, "[ovnlb] web_token is needed, as a bearer token or as the password", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func namesLoopback(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
