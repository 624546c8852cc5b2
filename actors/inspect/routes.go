package inspect

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/pprof"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ovnlb/actors/inspect/page"
	"ovnlb/messages"
	"ovnlb/messages/httpjson"
	"ovnlb/ovn"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// System is the running actors. It describes them without their help, so a blocked one shows.
type System interface {
	Actors() []Actor
	Actor(id string) (Actor, bool)
	Sync(context.Context, messages.SyncOptions, func(messages.SyncResult)) error
}

// OVN is the cache of both databases.
type OVN interface {
	Status() ovn.Status
	Read(func(ovn.View))
}

// Routes answers every request but Octavia's driver calls.
type Routes struct {
	System   System
	OVN      OVN
	Features messages.Features
	Registry *prometheus.Registry
	Version  string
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
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.Registry, promhttp.HandlerOpts{}))
	page.Register(mux)
	return mux
}

// Private has every route, for the unix socket.
func (r Routes) Private(driver http.Handler) *http.ServeMux {
	mux := r.Public()
	mux.Handle("POST /v1/driver/{method}", driver)
	mux.HandleFunc("POST /v1/sync", r.sync)
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

func (r Routes) ready(w http.ResponseWriter, _ *http.Request) {
	status, code := r.OVN.Status(), http.StatusOK
	if !status.Northbound.Connected || !status.Southbound.Connected {
		code = http.StatusServiceUnavailable
	}
	httpjson.Write(w, code, status)
}

func (r Routes) listActors(w http.ResponseWriter, request *http.Request) {
	values := request.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(values.Get("limit"), strconv.Itoa(defaultPageSize)))
	if err != nil || limit < 1 || limit > maxPageSize {
		httpjson.WriteError(w, messages.Invalid("limit must be a number from 1 to %d", maxPageSize))
		return
	}
	httpjson.Write(w, http.StatusOK, r.actors(Query{
		Kind: values.Get("kind"), State: values.Get("state"), Status: messages.Operating(strings.ToUpper(values.Get("status"))),
		Search: values.Get("search"), After: values.Get("after"), Limit: limit, Brief: values.Get("brief") == "true",
	}))
}

func (r Routes) showActor(w http.ResponseWriter, request *http.Request) {
	actor, found := r.actor(request.PathValue("id"))
	answer(w, request, actor, found)
}

func (r Routes) explain(w http.ResponseWriter, request *http.Request) {
	members, found := r.explanations(request.PathValue("id"))
	answer(w, request, map[string]any{"members": members}, found)
}

func answer(w http.ResponseWriter, request *http.Request, body any, found bool) {
	if found {
		httpjson.Write(w, http.StatusOK, body)
	} else {
		httpjson.WriteError(w, fmt.Errorf("%.80q %w", request.PathValue("id"), messages.ErrNotFound))
	}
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
