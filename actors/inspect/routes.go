package inspect

import (
	"context"
	"net/http"
	"net/http/pprof"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ovnlb/actors/agents"
	"ovnlb/actors/inspect/page"
	"ovnlb/messages"
	"ovnlb/messages/httpjson"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/explain"
)

// System is the running actors. It describes them without their help, so a blocked one shows.
type System interface {
	Actors() []Actor
	Actor(id string) (Actor, bool)
	Unfit() messages.Unfit
	Sync(context.Context, messages.SyncOptions, func(messages.SyncResult)) error
}

// OVN is the cache of both databases.
type OVN interface {
	Status() ovn.Status
	Read(func(ovn.View))
	Explain(id, objectID string) []explain.Explanation
}

// Agents is the daemon's side of the host agents.
type Agents interface {
	State() agents.State
	Activity(ctx context.Context, loadBalancerID string) explain.Activity
	Drain(host string, grace time.Duration) error
	Undrain(host string) error
	Revoke(host string) (wasKnown bool, err error)
	Rebalance(ctx context.Context, grace time.Duration) (agents.Rebalancing, error)
}

// Routes answers every request but Octavia's driver calls.
type Routes struct {
	System       System
	OVN          OVN
	Octavia      *Provisioning
	Explanations *ExplainCache
	Echo         Echo
	Agents       Agents
	Registry     *prometheus.Registry
	Version      string
}

// Public has the routes that only read. They alone may be served on TCP.
func (r Routes) Public() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		httpjson.Write(w, http.StatusOK, map[string]bool{"alive": true})
	})
	mux.HandleFunc("GET /v1/version", func(w http.ResponseWriter, _ *http.Request) {
		httpjson.Write(w, http.StatusOK, map[string]string{"version": r.Version})
	})
	mux.HandleFunc("GET /readyz", r.ready)
	mux.HandleFunc("GET /v1/actors", r.listActors)
	mux.HandleFunc("GET /v1/actors/{id}", r.showActor)
	mux.HandleFunc("GET /v1/explain/{id}", r.explain)
	mux.HandleFunc("GET /v1/agents", func(w http.ResponseWriter, _ *http.Request) {
		httpjson.Write(w, http.StatusOK, r.Agents.State())
	})
	mux.HandleFunc("GET /v1/migrations", func(w http.ResponseWriter, _ *http.Request) {
		var listing Migrations
		r.OVN.Read(func(view ovn.View) { listing.Migrations = view.Migrations() })
		httpjson.Write(w, http.StatusOK, listing)
	})
	mux.HandleFunc("GET /v1/certificates", r.listCertificates)
	mux.HandleFunc("GET /v1/usage", r.showUsage)
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.Registry, promhttp.HandlerOpts{}))
	page.Register(mux)
	return mux
}

// Private has every route, for the unix socket.
func (r Routes) Private(driver http.Handler) *http.ServeMux {
	mux := r.Public()
	mux.Handle("POST /v1/driver/{method}", driver)
	mux.HandleFunc("POST /v1/sync", r.sync)
	r.addEvictions(mux)
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

func (r Routes) ready(w http.ResponseWriter, _ *http.Request) {
	status, unfit, code := r.OVN.Status(), r.System.Unfit(), http.StatusOK
	// A daemon that keeps the Northbound lock for want of a better one still takes requests.
	sick := unfit.Southbound != "" || unfit.Northbound != "" && !status.HoldsNorthLock()
	if !status.Northbound.Connected || !status.Southbound.Connected || sick {
		code = http.StatusServiceUnavailable
	}
	httpjson.Write(w, code, struct {
		ovn.Status
		Unfit messages.Unfit `json:"unfit,omitzero"`
	}{status, unfit})
}

func (r Routes) listActors(w http.ResponseWriter, request *http.Request) {
	q, err := parseQuery(request.URL.Query())
	if err != nil {
		httpjson.WriteError(w, err)
		return
	}
	httpjson.Write(w, http.StatusOK, r.actors(request.Context(), q))
}

func (r Routes) showActor(w http.ResponseWriter, request *http.Request) {
	askOctavia := request.URL.Query().Get("provisioning") == "true"
	actor, err := r.actor(request.Context(), request.PathValue("id"), askOctavia)
	if err != nil {
		httpjson.WriteError(w, err)
		return
	}
	httpjson.Write(w, http.StatusOK, actor)
}

// Migrations is the answer to GET /v1/migrations.
type Migrations struct {
	Migrations []messages.Migration `json:"migrations"`
}

// Explained is the answer to GET /v1/explain/{id}.
type Explained struct {
	LoadBalancerID string `json:"load_balancer_id"`
	Identity
	Members []explain.Explanation `json:"members"`
}

func (r Routes) explain(w http.ResponseWriter, request *http.Request) {
	ctx, askOctavia := request.Context(), request.URL.Query().Get("provisioning") == "true"
	m, err := r.find(ctx, request.PathValue("id"), askOctavia)
	if err != nil {
		httpjson.WriteError(w, err)
		return
	}
	if askOctavia {
		m.Identity = r.subject(m.id, r.Octavia.matching(ctx, "id", m.id)).Identity
	}
	members, _ := r.explanations(m.scope()) // A load balancer without rows has no members to show.
	members = slices.DeleteFunc(members, func(e explain.Explanation) bool { return !m.covers(e) })
	judged := r.judge(ctx, m.stored.Intent.LoadBalancer, singlePatience)
	for i, member := range members {
		members[i].Recent = judged[member.MemberID]
	}
	httpjson.Write(w, http.StatusOK, Explained{m.id, m.Identity, members})
}

// sync streams one line for each load balancer, and then the summary.
func (r Routes) sync(w http.ResponseWriter, request *http.Request) {
	var options messages.SyncOptions
	err := httpjson.Read(w, request, &options)
	out := jsontext.NewEncoder(w, jsontext.AllowInvalidUTF8(true))
	line := func(value any) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		if json.MarshalEncode(out, value, json.Deterministic(true)) == nil {
			_ = http.NewResponseController(w).Flush() // a client that leaves ends the context
		}
	}
	summary := map[messages.SyncOutcome]int{}
	for _, outcome := range messages.SyncOutcomes {
		summary[outcome] = 0
	}
	if err == nil {
		err = r.System.Sync(request.Context(), options, func(result messages.SyncResult) {
			summary[result.Outcome]++
			line(result)
		})
	}
	if err != nil {
		httpjson.WriteError(w, err)
		return
	}
	line(map[string]any{"summary": summary})
}
