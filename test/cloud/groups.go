package cloud

import (
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
)

// SecurityGroups counts those that daemons have made. The model has no others, and enforces no rules.
func (n *Neutron) SecurityGroups() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.groups)
}

func (n *Neutron) listGroups(r request) (reply, error) {
	named := slices.DeleteFunc(slices.Collect(maps.Values(n.groups)), func(group Fields) bool {
		return !r.admits("name", group["name"].(string))
	})
	return reply{http.StatusOK, Fields{"security_groups": named}}, nil
}

func (n *Neutron) postGroup(r request) (reply, error) {
	var body map[string]Fields
	if err := json.Unmarshal(r.body, &body); err != nil {
		return reply{}, err
	}
	id := NewID()
	n.groups[id] = Fields{"id": id, "name": body["security_group"]["name"], "project_id": serviceProject, rulesField: []Fields{}}
	return reply{http.StatusCreated, Fields{"security_group": n.groups[id]}}, nil
}

const rulesField = "security_group_rules"

func (n *Neutron) postRule(r request) (reply, error) {
	var body map[string]Fields
	if err := json.Unmarshal(r.body, &body); err != nil {
		return reply{}, err
	}
	rule := body["security_group_rule"]
	id, _ := rule["security_group_id"].(string)
	if n.groups[id] == nil {
		return reply{}, notFound("SecurityGroup", id)
	}
	// A reply that is being written may still hold the old group.
	n.groups[id] = maps.Clone(n.groups[id]).with(rulesField, append(slices.Clone(n.groups[id][rulesField].([]Fields)), rule))
	return reply{http.StatusCreated, body}, nil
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
