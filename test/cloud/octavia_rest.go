package cloud

import (
	"cmp"
	"net/http"
	"net/url"
	"time"

	"ovnlb/messages"
)

func (o *Octavia) routes(pageSize int) routes {
	table := routes{"GET /{$}": versions}
	for path, handler := range map[string]func(request) reply{
		"/loadbalancers":             func(r request) reply { return o.list(r, r.limit(pageSize)) },
		"/loadbalancers/{id}":        o.one(showLoadBalancer),
		"/loadbalancers/{id}/status": o.one(showStatusTree),
		"/pools/{id}/members":        o.one(func(r request, t *tree) reply { return listMembers(r, t, r.limit(pageSize)) }),
		"/providers":                 o.listProviders,
		"/pools":                     o.listPools,
		"/l7policies":                func(r request) reply { return o.listPolicies(r, r.limit(pageSize)) },
		"/listeners":                 o.listListeners,
		"/l7policies/{id}/rules":     o.one(listRules),
		"/listeners/{id}/stats":      o.one(o.showStatistics),
		"/healthmonitors":            o.listMonitors,
	} {
		for _, root := range []string{"/v2/lbaas", "/v2.0/lbaas"} {
			table["GET "+root+path] = func(r request) reply {
				o.mu.Lock()
				defer o.mu.Unlock()
				return handler(r)
			}
		}
	}
	return table
}

// HideProvider makes the API list no provider named ovn, as when it is not an enabled driver.
func (o *Octavia) HideProvider() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.providerHidden = true
}

func (o *Octavia) listProviders(request) reply {
	providers := []Fields{{"name": "amphora"}}
	if !o.providerHidden {
		providers = append(providers, Fields{"name": "ovn"})
	}
	return reply{http.StatusOK, Fields{"providers": providers}}
}

func fault(status int) reply {
	return reply{status, Fields{"faultcode": "Client", "faultstring": http.StatusText(status), "debuginfo": nil}}
}

func (t *tree) exists() bool {
	return t != nil && t.committed != nil && t.committed.Provisioning != messages.Deleted
}

func (o *Octavia) readable(t *tree) bool {
	return !o.oneProject || t.committed.ProjectID == serviceProject
}

// page has a link whenever it is full, and the link forgets the filters.
func page(r request, kind messages.Kind, found []Fields, limit int) reply {
	links := []Fields{}
	if len(found) == limit {
		links = r.next(url.Values{}, limit, found[limit-1]["id"].(string))
	}
	for _, object := range found {
		r.project(object)
	}
	return reply{http.StatusOK, Fields{string(kind): found, string(kind) + "_links": links}}
}

func (o *Octavia) list(r request, limit int) reply {
	rest := o.listed
	if r.query.Has("marker") {
		t := o.trees[r.query.Get("marker")]
		if t == nil || t.committed == nil {
			return fault(http.StatusBadRequest)
		}
		rest = rest[t.position+1:]
	}
	if o.oneProject && !r.admits("project_id", serviceProject) {
		return fault(http.StatusForbidden)
	}
	var found []Fields
	for _, t := range rest {
		if len(found) == limit {
			break
		}
		if t.exists() && o.readable(t) && matches(r, t.committed) {
			found = append(found, t.render())
		}
	}
	return page(r, messages.KindLoadBalancer, found, limit)
}

func (lb *LoadBalancer) provider() string { return string(cmp.Or(lb.Provider, messages.ProviderOVN)) }

func matches(r request, lb *LoadBalancer) bool {
	return r.admits("provisioning_status", string(lb.Provisioning)) && r.admits("provider", lb.provider()) &&
		r.admits("id", lb.ID) && r.admits("name", lb.Name) && r.admits("project_id", lb.ProjectID)
}

func (o *Octavia) one(view func(request, *tree) reply) func(request) reply {
	return func(r request) reply {
		_, found := o.node(r.PathValue("id"))
		switch t := o.trees[r.PathValue("id")]; {
		case !found || !t.exists():
			return fault(http.StatusNotFound)
		case !o.readable(t):
			return fault(http.StatusForbidden)
		default:
			return view(r, t)
		}
	}
}

func showLoadBalancer(r request, t *tree) reply {
	return reply{http.StatusOK, Fields{"loadbalancer": r.project(t.render())}}
}

// showStatusTree shows a pool under each listener that uses it, and nowhere else.
func showStatusTree(_ request, t *tree) reply {
	var listeners []Fields
	for _, listener := range t.committed.Listeners {
		var pools []Fields
		if listener.Pool != nil {
			pools = append(pools, poolStatus(listener.Pool))
		}
		listeners = append(listeners, summary(listener.ID, listener.Status).with("name", listener.Name).with("pools", pools))
	}
	root := summary(t.committed.ID, t.committed.Status).with("listeners", listeners)
	return reply{http.StatusOK, Fields{"statuses": Fields{"loadbalancer": root}}}
}

func poolStatus(pool *Pool) Fields {
	var members []Fields
	for _, member := range pool.Members {
		members = append(members, summary(member.ID, member.Status).with("name", member.Name))
	}
	status := summary(pool.ID, pool.Status).with("name", pool.Name).with("members", members)
	if pool.Monitor != nil {
		status["health_monitor"] = summary(pool.Monitor.ID, pool.Monitor.Status)
	}
	return status
}

func listMembers(r request, t *tree, limit int) reply {
	var found []Fields
	marker := r.query.Get("marker")
	for _, member := range t.nodes[r.PathValue("id")].Pool.Members {
		if marker == "" && len(found) < limit {
			found = append(found, summary(member.ID, member.Status).with("name", member.Name))
		} else if marker == member.ID {
			marker = ""
		}
	}
	if marker != "" {
		return fault(http.StatusBadRequest)
	}
	return page(r, messages.KindMember, found, limit)
}

// listPools lists those of the load balancer that the filter names.
func (o *Octavia) listPools(r request) reply {
	var found []Fields
	if t := o.trees[r.query.Get("loadbalancer_id")]; t.exists() && o.readable(t) {
		for _, pool := range t.committed.Pools {
			members, monitorID := []Fields{}, Ref("")
			for _, member := range pool.Members {
				members = append(members, Fields{"id": member.ID})
			}
			if pool.Monitor != nil {
				monitorID = Ref(pool.Monitor.ID)
			}
			found = append(found, summary(pool.ID, pool.Status).with("name", pool.Name).with("members", members).with("healthmonitor_id", monitorID))
		}
	}
	return page(r, messages.KindPool, found, len(found)+1)
}

// listMonitors lists that of the pool that the filter names.
func (o *Octavia) listMonitors(r request) reply {
	var found []Fields
	id := r.query.Get("pool_id")
	if node, exists := o.node(id); exists && o.readable(o.trees[id]) && node.Pool.Monitor != nil {
		found = append(found, summary(node.Pool.Monitor.ID, node.Pool.Monitor.Status))
	}
	return page(r, messages.KindMonitor, found, len(found)+1)
}

func (t *tree) render() Fields {
	lb := t.committed
	var listeners, pools []Fields
	for _, listener := range lb.Listeners {
		listeners = append(listeners, Fields{"id": listener.ID})
	}
	for _, pool := range lb.Pools {
		pools = append(pools, Fields{"id": pool.ID})
	}
	return Fields{
		"id": lb.ID, "name": lb.Name, "project_id": lb.ProjectID, "provider": lb.provider(), "admin_state_up": !bool(lb.Disabled),
		"provisioning_status": lb.Provisioning, "operating_status": lb.Operating,
		"vip_address": lb.Address, "vip_port_id": lb.PortID, "vip_subnet_id": lb.SubnetID, "vip_network_id": lb.NetworkID,
		"created_at": timestamp(t.createdAt), "updated_at": timestamp(t.updatedAt),
		"listeners": listeners, "pools": pools,
	}
}

func summary(id string, status messages.Status) Fields {
	return Fields{"id": id, "provisioning_status": status.Provisioning, "operating_status": status.Operating}
}

func (f Fields) with(name string, value any) Fields {
	f[name] = value
	return f
}

// timestamp is UTC, in whole seconds and without a zone.
func timestamp(at time.Time) any {
	if at.IsZero() {
		return nil
	}
	return at.UTC().Format("2006-01-02T15:04:05")
}
