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

// account is the service user's password, and the one token that is valid.
type account struct{ password, token string }

// ChangePassword also revokes the token, as Keystone does.
func (c *Cloud) ChangePassword(password string) { c.account.Store(&account{password, Token + NewID()}) }

// regions holds a service's URL in the hosts' own region, and in another.
type regions struct{ own, other string }

// keystoneRoutes offers password authentication, and a catalog of these URLs by service type.
func (c *Cloud) keystoneRoutes(urls map[string]regions) routes {
	var catalog []Fields
	for kind, url := range urls {
		endpoints := []Fields{
			{"interface": "public", "region": region, "region_id": region, "url": url.own + "/wrong-interface"},
			{"interface": "internal", "region": "Elsewhere", "region_id": "Elsewhere", "url": url.other},
			{"interface": "internal", "region": region, "region_id": region, "url": url.own},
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
		user := body.Auth.Identity.Password.User
		if err != nil || user.Name != serviceUser || user.Password != c.account.Load().password {
			return reply{status: http.StatusUnauthorized}
		}
		return reply{http.StatusCreated, Fields{"token": Fields{
			"expires_at": time.Now().UTC().Add(24 * time.Hour),
			"project":    Fields{"id": serviceProject, "name": serviceProject},
			"roles":      []Fields{{"name": c.Neutron.role()}},
			"catalog":    catalog,
		}}}
	}}
}
