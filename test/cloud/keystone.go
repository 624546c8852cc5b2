package cloud

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
)

// The secrets that a daemon gets to see.
const (
	ServicePassword = "for tests only"
	Token           = "a-token"
)

const (
	serviceUser    = "octavia"
	serviceProject = "service"
	region         = "RegionOne"
)

// keystoneRoutes offers password authentication, and a catalog of these URLs by service type.
func keystoneRoutes(urls map[string]string) routes {
	var catalog []Fields
	for kind, url := range urls {
		endpoints := []Fields{
			{"interface": "public", "region": region, "region_id": region, "url": url + "/wrong-interface"},
			{"interface": "internal", "region": "Elsewhere", "region_id": "Elsewhere", "url": url + "/wrong-region"},
			{"interface": "internal", "region": region, "region_id": region, "url": url},
		}
		catalog = append(catalog, Fields{"id": kind, "name": kind, "type": kind, "endpoints": endpoints})
	}
	return routes{"POST /v3/auth/tokens": func(r request) reply {
		var body struct {
			Auth struct {
				Identity struct {
					Password struct {
						User struct{ Name, Password string }
					}
				}
			}
		}
		err := json.Unmarshal(r.body, &body, json.MatchCaseInsensitiveNames(true))
		if user := body.Auth.Identity.Password.User; err != nil || user.Name != serviceUser || user.Password != ServicePassword {
			return reply{status: http.StatusUnauthorized}
		}
		return reply{http.StatusCreated, Fields{"token": Fields{
			"expires_at": time.Now().UTC().Add(24 * time.Hour),
			"project":    Fields{"id": serviceProject, "name": serviceProject},
			"catalog":    catalog,
		}}}
	}}
}
