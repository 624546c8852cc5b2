package steps

import (
	"context"

	"github.com/rs/zerolog"

	"ovnlb/actors"
	"ovnlb/cmd/ovnlb/daemon"
	"ovnlb/octavia/config"
)

// Serve is `ovnlb serve` in this process, with its services wrapped unless wrap is nil.
func Serve(ctx context.Context, configFile string, log zerolog.Logger, wrap func(actors.Services) actors.Services) error {
	load := func() (*config.Config, error) { return config.Load([]config.Source{{Path: configFile}}) }
	settings, err := load()
	if err != nil {
		return err
	}
	return daemon.Run(ctx, settings, log, daemon.Options{Load: load, Wrap: wrap})
}
