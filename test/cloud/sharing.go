package cloud

import (
	"cmp"
	"net/http"
	"slices"
)

// The actions of Neutron's RBAC policies for networks.
const (
	AsShared   = "access_as_shared"
	AsExternal = "access_as_external"
)

type rbacPolicy struct {
	NetworkID string `json:"object_id"`
	Action    string `json:"action"`
	Target    string `json:"target_tenant"`
}

// Give makes a project the owner of a subnet's network, in place of Tenant. Do so before a daemon reads it.
func (n *Neutron) Give(s Subnet, projectID string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.owners[s.NetworkID] = projectID
}

// Share offers a subnet's network to a project, or with "*" to all, until withdraw is called.
func (n *Neutron) Share(s Subnet, action, projectID string) (withdraw func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	policy := rbacPolicy{s.NetworkID, action, projectID}
	n.policies = append(n.policies, policy)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.policies = without(n.policies, policy)
	}
}

func (n *Neutron) ownerOf(networkID string) string { return cmp.Or(n.owners[networkID], Tenant) }

// showNetwork sets the flags as Neutron does for the service user.
func (n *Neutron) showNetwork(r request) (reply, error) {
	id := r.PathValue("id")
	external := slices.ContainsFunc(n.policies, func(p rbacPolicy) bool { return p.NetworkID == id && p.Action == AsExternal })
	return reply{http.StatusOK, Fields{"network": Fields{
		"id": id, "project_id": n.ownerOf(id), "router:external": external,
		"shared": slices.Contains(n.policies, rbacPolicy{id, AsShared, "*"}),
	}}}, nil
}

func (n *Neutron) listPolicies(r request) (reply, error) {
	listed := slices.DeleteFunc(slices.Clone(n.policies), func(p rbacPolicy) bool { return !r.admits("object_id", p.NetworkID) })
	return reply{http.StatusOK, Fields{"rbac_policies": listed}}, nil
}
