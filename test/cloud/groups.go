package cloud

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Group is a security group that a daemon has made. The model has no others, and enforces no rules.
type Group struct {
	name      string
	Stateless bool
	// Rules each have a direction, a family and a protocol, between spaces.
	Rules []string
}

// Groups returns them by id.
func (n *Neutron) Groups() map[string]Group {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.groups)
}

// SecurityGroups counts them.
func (n *Neutron) SecurityGroups() int { return len(n.Groups()) }

// SetGroupTemplate says what a new group is like, as an operator can.
func (n *Neutron) SetGroupTemplate(template Group) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.groupTemplate = template
}

// SetGroup changes one.
func (n *Neutron) SetGroup(id string, group Group) {
	n.mu.Lock()
	defer n.mu.Unlock()
	group.name = n.groups[id].name
	n.groups[id] = group
}

func (g Group) render(id string) Fields {
	rules := []Fields{}
	for _, rule := range g.Rules {
		words := strings.Split(rule, " ")
		rules = append(rules, Fields{"direction": words[0], "ethertype": words[1], "protocol": Ref(words[2])})
	}
	return Fields{"id": id, "name": g.name, "project_id": serviceProject, "stateful": !g.Stateless, "security_group_rules": rules}
}

func (n *Neutron) listGroups(r request) (reply, error) {
	var named []Fields
	for id, group := range n.groups {
		if r.admits("name", group.name) {
			named = append(named, group.render(id))
		}
	}
	return reply{http.StatusOK, Fields{"security_groups": named}}, nil
}

type groupBody struct {
	Group struct {
		Name     string `json:"name"`
		Stateful bool   `json:"stateful"`
	} `json:"security_group"`
}

func (n *Neutron) postGroup(r request) (reply, error) {
	var body groupBody
	if err := json.Unmarshal(r.body, &body); err != nil {
		return reply{}, err
	}
	id, group := NewID(), n.groupTemplate
	group.name = body.Group.Name
	n.groups[id] = group
	return reply{http.StatusCreated, Fields{"security_group": group.render(id)}}, nil
}

// putGroup changes only whether it is stateful, which Neutron refuses while a port has the group.
func (n *Neutron) putGroup(r request) (reply, error) {
	var body groupBody
	id := r.PathValue("id")
	if err := cmp.Or(json.Unmarshal(r.body, &body), n.requireUnused(id)); err != nil {
		return reply{}, err
	}
	group := n.groups[id]
	group.Stateless = !body.Group.Stateful
	n.groups[id] = group
	return reply{http.StatusOK, Fields{"security_group": group.render(id)}}, nil
}

func (n *Neutron) postRule(r request) (reply, error) {
	var body map[string]map[string]string
	if err := json.Unmarshal(r.body, &body); err != nil {
		return reply{}, err
	}
	fields := body["security_group_rule"]
	id, rule := fields["security_group_id"], fields["direction"]+" "+fields["ethertype"]+" "+fields["protocol"]
	group, exists := n.groups[id]
	switch {
	case !exists:
		return reply{}, notFound("SecurityGroup", id)
	case slices.Contains(group.Rules, rule):
		return reply{}, &refusal{http.StatusConflict, "SecurityGroupRuleExists", "Security group rule already exists."}
	}
	group.Rules = append(slices.Clone(group.Rules), rule)
	n.groups[id] = group
	return reply{http.StatusCreated, body}, nil
}

func (n *Neutron) removeGroup(r request) (reply, error) {
	if err := n.requireUnused(r.PathValue("id")); err != nil {
		return reply{}, err
	}
	delete(n.groups, r.PathValue("id"))
	return reply{status: http.StatusNoContent}, nil
}

func (n *Neutron) requireUnused(groupID string) error {
	for _, port := range n.ports {
		if slices.Contains(port.Groups, groupID) {
			return &refusal{http.StatusConflict, "SecurityGroupInUse", "The security group is in use."}
		}
	}
	return nil
}
