package cloud

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
)

func (n *Neutron) routes(pageSize int) routes {
	locked := func(handler func(request) (reply, error)) func(request) reply {
		return func(r request) reply {
			n.mu.Lock()
			defer n.mu.Unlock()
			out, err := handler(r)
			if err == nil {
				return out
			}
			refused := &refusal{http.StatusBadRequest, "BadRequest", err.Error()}
			errors.As(err, &refused)
			return refused.reply()
		}
	}
	return routes{
		"GET /{$}":                           versions,
		"GET /v2.0/ports":                    locked(func(r request) (reply, error) { return n.listPorts(r, r.limit(pageSize)) }),
		"POST /v2.0/ports":                   locked(n.postPort),
		"GET /v2.0/ports/{id}":               locked(n.withPort(showPort)),
		"PUT /v2.0/ports/{id}":               locked(n.withPort(n.putPort)),
		"DELETE /v2.0/ports/{id}":            locked(n.withPort(n.removePort)),
		"PUT /v2.0/ports/{id}/tags/{tag}":    locked(n.withPort(tagPort)),
		"GET /v2.0/subnets":                  locked(n.listSubnets),
		"GET /v2.0/subnets/{id}":             locked(n.showSubnet),
		"GET /v2.0/networks/{id}":            locked(n.showNetwork),
		"GET /v2.0/quotas/{id}/details.json": locked(n.showQuota),
		"GET /v2.0/rbac-policies":            locked(n.listPolicies),
		"GET /v2.0/floatingips/{id}":         locked(n.floatingIPResource),
		"PUT /v2.0/floatingips/{id}":         locked(n.floatingIPResource),

		"GET /v2.0/security-groups":         locked(n.listGroups),
		"POST /v2.0/security-groups":        locked(n.postGroup),
		"PUT /v2.0/security-groups/{id}":    locked(n.putGroup),
		"POST /v2.0/security-group-rules":   locked(n.postRule),
		"DELETE /v2.0/security-groups/{id}": locked(n.removeGroup),
	}
}

// listPorts pages by id. Like Neutron, it needs the marker's port to exist still.
func (n *Neutron) listPorts(r request, limit int) (reply, error) {
	marker := r.query.Get("marker")
	if marker != "" && n.ports[marker] == nil {
		return reply{}, notFound("Port", marker)
	}
	var found []Port
	for _, port := range n.candidates(r) {
		if n.visible(port) && port.ID > marker && r.admits("id", port.ID) &&
			r.admits("device_owner", port.DeviceOwner) && r.admits("network_id", port.NetworkID) {
			found = append(found, *port)
		}
	}
	slices.SortFunc(found, byID)
	page := Fields{"ports": found[:min(limit, len(found))]}
	if len(found) > limit {
		page["ports_links"] = r.next(r.query, limit, found[limit-1].ID)
	}
	return reply{http.StatusOK, page}, nil
}

func (n *Neutron) visible(port *Port) bool {
	return port != nil && (!n.oneProject || port.ProjectID == serviceProject)
}

// candidates applies the filters that have an index.
func (n *Neutron) candidates(r request) (ports []*Port) {
	switch {
	case r.query.Has("name"):
		for _, name := range r.query["name"] {
			ports = append(ports, n.named[name]...)
		}
	case r.query.Has("id"):
		for _, id := range r.query["id"] {
			ports = append(ports, n.ports[id])
		}
	default:
		ports = slices.Collect(maps.Values(n.ports))
	}
	return ports
}

type portBody struct {
	Port Port `json:"port"`
}

func (n *Neutron) postPort(r request) (reply, error) {
	body := portBody{Port{ProjectID: serviceProject}}
	if err := json.Unmarshal(r.body, &body); err != nil {
		return reply{}, err
	}
	if n.overQuota(body.Port.ProjectID) {
		return reply{}, &refusal{http.StatusConflict, "OverQuota", "Quota exceeded for resources: ['port']."}
	}
	if err := n.admit(&body.Port); err != nil {
		return reply{}, err
	}
	n.ml2.addPorts(body.Port)
	return reply{http.StatusCreated, body}, nil
}

func (n *Neutron) withPort(handler func(request, *Port) (reply, error)) func(request) (reply, error) {
	return func(r request) (reply, error) {
		if port := n.ports[r.PathValue("id")]; n.visible(port) {
			return handler(r, port)
		}
		return reply{}, notFound("Port", r.PathValue("id"))
	}
}

func showPort(_ request, port *Port) (reply, error) {
	return reply{http.StatusOK, portBody{*port}}, nil
}

func (n *Neutron) putPort(r request, port *Port) (reply, error) {
	body := portBody{*port}
	body.Port.Groups = slices.Clone(port.Groups) // Tests may still hold the old list.
	if err := json.Unmarshal(r.body, &body); err != nil {
		return reply{}, err
	}
	n.unindex(port)
	*port = body.Port
	port.Revision++
	n.index(port)
	n.ml2.updatePort(*port, n.floatingIP(port.ID).Address)
	return showPort(r, port)
}

func (n *Neutron) removePort(_ request, port *Port) (reply, error) {
	n.deletePort(port)
	return reply{status: http.StatusNoContent}, nil
}

func (n *Neutron) showQuota(r request) (reply, error) {
	return reply{http.StatusOK, Fields{"quota": Fields{"port": Fields{"limit": cmp.Or(n.portQuota, -1), "used": n.portsOf(r.PathValue("id")), "reserved": 0}}}}, nil
}

func tagPort(r request, port *Port) (reply, error) {
	port.Tags = append(slices.Clone(port.Tags), r.PathValue("tag"))
	return reply{status: http.StatusCreated}, nil
}

func (n *Neutron) listSubnets(r request) (reply, error) {
	found := []Fields{}
	for _, id := range r.query["id"] {
		if s := n.subnets[id]; s != nil && !n.oneProject {
			found = append(found, Fields{"id": s.ID, "cidr": s.CIDR, "host_routes": s.routes})
		}
	}
	return reply{http.StatusOK, Fields{"subnets": found}}, nil
}

func (n *Neutron) showSubnet(r request) (reply, error) {
	s := n.subnets[r.PathValue("id")]
	if s == nil || n.oneProject {
		return reply{}, notFound("Subnet", r.PathValue("id"))
	}
	lastAllocated := s.CIDR.Addr()
	for range 200 { // The pool that it shows ends here, although the model goes on allocating.
		lastAllocated = lastAllocated.Next()
	}
	version := map[bool]int{true: 4, false: 6}[s.CIDR.Addr().Is4()]
	return reply{http.StatusOK, Fields{"subnet": Fields{
		"id": s.ID, "network_id": s.NetworkID, "cidr": s.CIDR, "ip_version": version, "project_id": n.ownerOf(s.NetworkID),
		"allocation_pools": []Fields{{"start": s.CIDR.Addr().Next(), "end": lastAllocated}},
	}}}, nil
}

// floatingIPResource shows or updates one. As in Neutron, an empty update disassociates it, and any
// other replaces its NAT row.
func (n *Neutron) floatingIPResource(r request) (reply, error) {
	fip := n.floatingIPs[r.PathValue("id")]
	if fip == nil {
		return reply{}, notFound("FloatingIP", r.PathValue("id"))
	}
	if r.Method == http.MethodPut {
		var body map[string]Fields
		if err := json.Unmarshal(r.body, &body); err != nil {
			return reply{}, err
		}
		changes := body["floatingip"]
		if description, given := changes["description"].(string); given {
			fip.Description = description
		}
		fip.Revision++
		switch port, given := changes["port_id"]; {
		case fip.PortID == "":
		case len(changes) == 0, given && port == nil:
			n.disassociate(fip)
		default:
			n.ml2.writeNAT(*fip, *n.ports[string(fip.PortID)])
		}
	}
	return reply{http.StatusOK, Fields{"floatingip": *fip}}, nil
}
