package cloud

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"ovnlb/messages"
)

type Policy struct {
	ID         string          `json:"l7policy_id"`
	ListenerID string          `json:"listener_id"`
	Name       string          `json:"name,omitzero"`
	Disabled   AdminDown       `json:"admin_state_up"`
	Action     messages.Action `json:"action"`
	PoolID     Ref             `json:"redirect_pool_id"`
	// Position is derived from the order of the listener's policies. In a new one, it asks for a place.
	Position int     `json:"position"`
	Rules    []*Rule `json:"rules"`

	messages.Status `json:"-"`
	updatedAt       time.Time
}

type Rule struct {
	ID       string    `json:"l7rule_id"`
	PolicyID string    `json:"l7policy_id"`
	Disabled AdminDown `json:"admin_state_up"`
	Type     string    `json:"type"`
	Compare  string    `json:"compare_type"`
	Value    string    `json:"value"`

	messages.Status `json:"-"`
}

// Certificate is what Octavia fetches for a reference. The model does not look into it.
type Certificate struct {
	Certificate string `json:"certificate"`
	PrivateKey  string `json:"private_key"`
}

func (p *Policy) complete(listenerID string) {
	p.ID, p.ListenerID, p.Status = cmp.Or(p.ID, NewID()), listenerID, pendingCreate
	p.Action = cmp.Or(p.Action, messages.Reject)
	for _, rule := range p.Rules {
		rule.complete(p.ID)
	}
}

func (r *Rule) complete(policyID string) {
	r.ID, r.PolicyID, r.Status = cmp.Or(r.ID, NewID()), policyID, pendingCreate
	r.Type, r.Compare = cmp.Or(r.Type, "PATH"), cmp.Or(r.Compare, "STARTS_WITH")
}

// parents returns the listener and the policy that an object lies under, as far as it has any.
func (lb *LoadBalancer) parents(node Node) (*Listener, *Policy) {
	for _, listener := range lb.Listeners {
		for _, policy := range listener.Policies {
			if policy.ID == node.ID {
				return listener, nil
			}
			if slices.ContainsFunc(policy.Rules, func(rule *Rule) bool { return rule.ID == node.ID }) {
				return listener, policy
			}
		}
	}
	return nil, nil
}

// lockL7Parents makes them pending.
func (lb *LoadBalancer) lockL7Parents(node Node) {
	listener, policy := lb.parents(node)
	if listener != nil {
		listener.Provisioning = messages.PendingUpdate
	}
	if policy != nil {
		policy.Provisioning = messages.PendingUpdate
	}
}

func (a API) CreatePolicy(listenerID string, policy *Policy) error {
	policy.complete(listenerID)
	return a.create(listenerID, &policy.ID, func(lb *LoadBalancer, _ *Pool) {
		node, _ := lb.Find(listenerID)
		listener := node.Value.(*Listener)
		at := cmp.Or(policy.Position, len(listener.Policies)+1) - 1
		listener.Policies, listener.Provisioning = slices.Insert(listener.Policies, at, new(*policy)), messages.PendingUpdate
	})
}

func (a API) CreateRule(policyID string, rule *Rule) error {
	rule.complete(policyID)
	return a.create(policyID, &rule.ID, func(lb *LoadBalancer, _ *Pool) {
		node, _ := lb.Find(policyID)
		policy := node.Value.(*Policy)
		policy.Rules = append(policy.Rules, new(*rule))
		node, _ = lb.Find(rule.ID)
		lb.lockL7Parents(node)
	})
}

// listListeners lists those of the load balancer that the filter names.
func (o *Octavia) listListeners(r request) reply {
	var found []Fields
	if t := o.trees[r.query.Get("load_balancer_id")]; t.exists() && o.readable(t) {
		for _, listener := range t.committed.Listeners {
			policies := []Fields{}
			for _, policy := range listener.Policies {
				policies = append(policies, Fields{"id": policy.ID})
			}
			found = append(found, summary(listener.ID, listener.Status).with("l7policies", policies))
		}
	}
	return page(r, messages.KindListener, found, len(found)+1)
}

// listPolicies shows only the ids of their rules.
func (o *Octavia) listPolicies(r request, limit int) reply {
	var found []Fields
	marker := r.query.Get("marker")
	for _, t := range o.listed {
		if !t.exists() || !o.readable(t) || !r.admits("project_id", t.committed.ProjectID) {
			continue
		}
		for _, listener := range t.committed.Listeners {
			for _, policy := range listener.Policies {
				if marker == "" && len(found) < limit && r.admits("listener_id", listener.ID) {
					found = append(found, policy.render(listener.ID))
				} else if marker == policy.ID {
					marker = ""
				}
			}
		}
	}
	return page(r, messages.KindPolicy, found, limit)
}

func (p *Policy) render(listenerID string) Fields {
	rules := []Fields{}
	for _, rule := range p.Rules {
		rules = append(rules, Fields{"id": rule.ID})
	}
	return summary(p.ID, p.Status).with("name", p.Name).with("listener_id", listenerID).with("rules", rules).with("updated_at", timestamp(p.updatedAt))
}

func listRules(r request, t *tree) reply {
	policy, is := t.nodes[r.PathValue("id")].Value.(*Policy)
	if !is {
		return fault(http.StatusNotFound)
	}
	return page(r, "rules", rulesOf(policy), len(policy.Rules)+1)
}

func rulesOf(policy *Policy) (rules []Fields) {
	for _, rule := range policy.Rules {
		rules = append(rules, summary(rule.ID, rule.Status))
	}
	return rules
}

// DeleteSecret makes the get socket hang up on whatever holds a listener with this reference.
func (o *Octavia) DeleteSecret(ref string) { o.deletedSecrets.Store(ref, true) }

func (o *Octavia) lacksSecret(node Node) bool {
	var listeners []*Listener
	switch object := node.Value.(type) {
	case *LoadBalancer:
		listeners = object.Listeners
	case *Listener:
		listeners = []*Listener{object}
	}
	return slices.ContainsFunc(listeners, func(listener *Listener) bool {
		_, deleted := o.deletedSecrets.Load(listener.CertificateRef)
		return deleted
	})
}
