package daemon

import (
	"errors"
	"net/http"
	"sync"

	"github.com/rs/zerolog"

	"ovnlb/messages/httpjson"
	"ovnlb/octavia/config"
)

// Drift says how the configuration files differ from what the daemon runs with. It names options,
// and never holds their values.
type Drift struct {
	// Problem says why the files cannot be read.
	Problem     string   `json:"problem,omitzero"`
	NeedReload  []string `json:"need_reload"`
	NeedRestart []string `json:"need_restart"`
}

// Reloaded is the answer to POST /v1/reload.
type Reloaded struct {
	Changed     []string `json:"changed"`
	NeedRestart []string `json:"need_restart"`
	Web         Web      `json:"web"`
}

// reloader applies new credentials, certificates and web settings to the running daemon.
type reloader struct {
	load     func() (*config.Config, error)
	sessions sessions
	web      *webServer
	log      zerolog.Logger
	started  *config.Config

	mu     sync.Mutex
	latest *config.Config
}

func (r *reloader) drift() Drift {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, drift := r.compare()
	return drift
}

func (r *reloader) compare() (*config.Config, Drift) {
	cfg, err := r.load()
	if err != nil {
		return nil, Drift{Problem: err.Error()}
	}
	return cfg, Drift{NeedReload: cfg.ReloadableChanges(r.latest), NeedRestart: cfg.OtherChanges(r.started)}
}

// reload changes nothing if the files are invalid.
func (r *reloader) reload() (Reloaded, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	cfg, drift := r.compare()
	if cfg == nil {
		r.log.Error().Str("problem", drift.Problem).Msg("cannot reload the configuration: keeping the present one")
		return Reloaded{}, errors.New("the daemon keeps its present configuration: " + drift.Problem)
	}
	r.latest = cfg
	r.sessions.neutron.Reload(cfg.Neutron)
	r.sessions.octavia.Reload(cfg.Octavia)
	r.web.configure(cfg.Web)
	for _, warning := range cfg.Warnings {
		r.log.Warn().Msg(warning)
	}
	if len(drift.NeedRestart) > 0 {
		r.log.Warn().Strs("options", drift.NeedRestart).Msg("these changes take effect only at the next start")
	}
	r.log.Info().Strs("changed", drift.NeedReload).Msg("reloaded credentials and certificates")
	return Reloaded{drift.NeedReload, drift.NeedRestart, r.web.state()}, nil
}

func (r *reloader) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if reloaded, err := r.reload(); err != nil {
		httpjson.WriteError(w, err)
	} else {
		httpjson.Write(w, http.StatusOK, reloaded)
	}
}
