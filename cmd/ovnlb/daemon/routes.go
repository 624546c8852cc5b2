package daemon

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/pprof"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ovnlb/actors"
	"ovnlb/cmd/ovnlb/page"
	"ovnlb/messages"
	"ovnlb/octavia"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

type routes struct {
	system   *actors.System
	registry *prometheus.Registry
	version  string
}

// public has the routes that only read. They alone may be served on TCP.
func (r routes) public() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		octavia.WriteJSON(w, http.StatusOK, map[string]bool{"alive": true})
	})
	mux.HandleFunc("GET /v1/version", func(w http.ResponseWriter, _ *http.Request) {
		octavia.WriteJSON(w, http.StatusOK, map[string]string{"version": r.version})
	})
	mux.HandleFunc("GET /readyz", r.ready)
	mux.HandleFunc("GET /v1/actors", r.listActors)
	mux.HandleFunc("GET /v1/actors/{id}", r.showActor)
	mux.HandleFunc("GET /v1/explain/{id}", r.explain)
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}))
	page.Register(mux)
	return mux
}

// private has every route, for the unix socket.
func (r routes) private(driver http.Handler) *http.ServeMux {
	mux := r.public()
	mux.Handle("POST /v1/driver/{method}", driver)
	mux.HandleFunc("POST /v1/sync", r.sync)
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

func (r routes) ready(w http.ResponseWriter, _ *http.Request) {
	status, code := r.system.OVN.Status(), http.StatusOK
	if !status.Northbound.Connected || !status.Southbound.Connected {
		code = http.StatusServiceUnavailable
	}
	octavia.WriteJSON(w, code, status)
}

func (r routes) listActors(w http.ResponseWriter, request *http.Request) {
	values := request.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(values.Get("limit"), strconv.Itoa(defaultPageSize)))
	if err != nil || limit < 1 || limit > maxPageSize {
		octavia.WriteError(w, octavia.Invalid("limit must be a number from 1 to %d", maxPageSize))
		return
	}
	octavia.WriteJSON(w, http.StatusOK, r.system.Actors(actors.Query{
		Kind: values.Get("kind"), State: values.Get("state"), Status: messages.Operating(strings.ToUpper(values.Get("status"))),
		Search: values.Get("search"), After: values.Get("after"), Limit: limit, Brief: values.Get("brief") == "true",
	}))
}

func (r routes) showActor(w http.ResponseWriter, request *http.Request) {
	actor, found := r.system.Actor(request.PathValue("id"))
	answer(w, request, actor, found)
}

func (r routes) explain(w http.ResponseWriter, request *http.Request) {
	members, found := r.system.Explain(request.PathValue("id"))
	answer(w, request, map[string]any{"members": members}, found)
}

func answer(w http.ResponseWriter, request *http.Request, body any, found bool) {
	if found {
		octavia.WriteJSON(w, http.StatusOK, body)
	} else {
		octavia.WriteError(w, fmt.Errorf("%.80q %w", request.PathValue("id"), messages.ErrNotFound))
	}
}

// sync streams one line for each load balancer, and then the summary.
func (r routes) sync(w http.ResponseWriter, request *http.Request) {
	var options actors.SyncOptions
	err := octavia.ReadJSON(w, request, &options)
	out := jsontext.NewEncoder(w, jsontext.AllowInvalidUTF8(true))
	line := func(value any) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		if json.MarshalEncode(out, value, json.Deterministic(true)) == nil {
			_ = http.NewResponseController(w).Flush() // a client that leaves ends the context
		}
	}
	summary := map[actors.SyncOutcome]int{}
	for _, outcome := range actors.SyncOutcomes {
		summary[outcome] = 0
	}
	if err == nil {
		err = r.system.Sync(request.Context(), options, func(result actors.SyncResult) {
			summary[result.Outcome]++
			line(result)
		})
	}
	if err != nil {
		octavia.WriteError(w, err)
		return
	}
	line(map[string]any{"summary": summary})
}
