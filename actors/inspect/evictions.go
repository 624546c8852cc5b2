package inspect

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"ovnlb/messages"
	"ovnlb/messages/httpjson"
)

// MaxGrace is the longest that an operator can give connections to finish.
const MaxGrace = 30 * 24 * time.Hour

func (r Routes) addEvictions(mux *http.ServeMux) {
	route := func(pattern string, act func(request *http.Request, host string, grace time.Duration) (any, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
			var answer any
			seconds, err := strconv.ParseUint(cmp.Or(request.URL.Query().Get("grace"), "0"), 10, 31)
			if grace := time.Duration(seconds) * time.Second; err != nil || grace > MaxGrace {
				err = messages.Invalid("grace must be a number of seconds, up to 30 days")
			} else {
				answer, err = act(request, request.PathValue("host"), grace)
			}
			if err != nil {
				httpjson.WriteError(w, err)
				return
			}
			httpjson.Write(w, http.StatusOK, answer)
		})
	}
	route("POST /v1/agents/{host}/drain", func(_ *http.Request, host string, grace time.Duration) (any, error) {
		return map[string]bool{"drained": true}, r.Agents.Drain(host, grace)
	})
	route("POST /v1/agents/{host}/undrain", func(_ *http.Request, host string, _ time.Duration) (any, error) {
		return map[string]bool{"drained": false}, r.Agents.Undrain(host)
	})
	route("POST /v1/agents/{host}/revoke", func(_ *http.Request, host string, _ time.Duration) (any, error) {
		known, err := r.Agents.Revoke(host)
		return map[string]bool{"revoked": true, "known": known}, err
	})
	route("POST /v1/agents/rebalance", func(request *http.Request, _ string, grace time.Duration) (any, error) {
		return r.Agents.Rebalance(request.Context(), grace)
	})
}
