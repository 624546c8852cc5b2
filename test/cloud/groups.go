package cloud

import (
	"maps"
	"net/http"
	"slices"
)

// SecurityGroups counts those that daemons have made. The model has no others, and no rules.
func (n *Neutron) SecurityGroups() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.groups)
}

func (n *Neutron) listGroups(request) (reply, error) {
	return reply{http.StatusOK, Fields{"security_groups": slices.Collect(maps.Values(n.groups))}}, nil
}

func (n *Neutron) postGroup(request) (reply, error) {
	id := NewID()
	n.groups[id] = Fields{"id": id, "project_id": serviceProject}
	return reply{http.StatusCreated, Fields{"security_group": n.groups[id]}}, nil
}

func (n *Neutron) removeGroup(r request) (reply, error) {
	for _, port := range n.ports {
		if slices.Contains(port.Groups, r.PathValue("id")) {
			return reply{}, &refusal{http.StatusConflict, "SecurityGroupInUse", "The security group is in use."}
		}
	}
	delete(n.groups, r.PathValue("id"))
	return reply{status: http.StatusNoContent}, nil
}
