package inspect

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/messages/httpjson"
	"ovnlb/ovn"
)

// ExpiryWarning is how long before its end a certificate counts as expiring. Automatic renewals usually come earlier.
const ExpiryWarning = 14 * 24 * time.Hour

// Validity sums up a certificate's expiry.
type Validity string

const (
	Valid    Validity = "valid"
	Expiring Validity = "expiring"
	Expired  Validity = "expired"
	// Unread means that no live proxy has told of the certificate.
	Unread Validity = "unknown"
)

const roleServer = "certificate"

// Certificate is a secret that a listener or a pool uses, as the load balancer's proxies describe it.
type Certificate struct {
	messages.Certificate
	// UserID is the listener's or the pool's, and Role says what that uses the secret as.
	UserID   string   `json:"user_id"`
	Role     string   `json:"role"`
	Validity Validity `json:"validity"`
}

// certificatesOf leaves out those of disabled listeners, which no proxy has and no client sees.
func certificatesOf(lb messages.LoadBalancer, work ovn.AgentWork, now time.Time) (all []Certificate) {
	add := func(userID, role string, ids ...messages.SecretID) {
		for _, id := range ids {
			if id != "" && !slices.ContainsFunc(all, func(c Certificate) bool { return c.ID == id && c.UserID == userID && c.Role == role }) {
				described := describedBy(work, id)
				all = append(all, Certificate{described, userID, role, validityOf(described, now)})
			}
		}
	}
	if lb.Disabled || !lb.NeedsProxies() {
		return nil
	}
	for _, listener := range lb.Listeners {
		if s := listener.Settings; !listener.Disabled {
			add(listener.ID, roleServer, s.Certificate)
			add(listener.ID, roleServer, s.SNI...)
			add(listener.ID, "client CA", s.ClientCA)
			add(listener.ID, "client CRL", s.ClientCRL)
		}
	}
	for _, pool := range lb.Pools {
		if s := pool.Settings; !pool.Disabled {
			add(pool.ID, "client certificate", s.Certificate)
			add(pool.ID, "member CA", s.CA)
			add(pool.ID, "member CRL", s.CRL)
		}
	}
	return all
}

func describedBy(work ovn.AgentWork, id messages.SecretID) messages.Certificate {
	for _, proxy := range work.Proxies {
		if state := proxy.State; state != nil {
			if i := slices.IndexFunc(state.Certificates, func(c messages.Certificate) bool { return c.ID == id }); i >= 0 {
				return state.Certificates[i]
			}
		}
	}
	return messages.Certificate{ID: id}
}

func validityOf(c messages.Certificate, now time.Time) Validity {
	switch {
	case c.Expires.IsZero():
		return Unread
	case c.Expires.Before(now):
		return Expired
	case c.Expires.Before(now.Add(ExpiryWarning)):
		return Expiring
	}
	return Valid
}

// Certificates is the answer to GET /v1/certificates. The unknown ones come first, and then those that expire first.
type Certificates struct {
	Certificates []OwnedCertificate `json:"certificates"`
}

type OwnedCertificate struct {
	Certificate
	LoadBalancerID string `json:"load_balancer_id"`
	Name           string `json:"load_balancer_name"`
	ProjectID      string `json:"project_id"`
}

func (r Routes) certificates() (all []OwnedCertificate) {
	for s := range r.subjects {
		for _, certificate := range s.certificates {
			all = append(all, OwnedCertificate{certificate, s.id, s.Name, s.ProjectID})
		}
	}
	slices.SortStableFunc(all, func(a, b OwnedCertificate) int {
		return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.LoadBalancerID, b.LoadBalancerID))
	})
	return all
}

func (r Routes) listCertificates(w http.ResponseWriter, _ *http.Request) {
	if err := r.needNorthbound(); err != nil {
		httpjson.WriteError(w, err)
		return
	}
	httpjson.Write(w, http.StatusOK, Certificates{r.certificates()})
}

// needNorthbound keeps an empty or outdated cache from passing for a complete list.
func (r Routes) needNorthbound() error {
	if nb := r.OVN.Status().Northbound; !nb.Connected {
		return &messages.Refusal{Kind: "unavailable", Message: "the Northbound database is not connected: " + nb.Problem}
	}
	return nil
}
