package main

import (
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"ovnlb/cmd/ovnlb/daemon"
)

func newServe(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon",
		Long:  "Run the daemon. Octavia's driver agent does this for you, unless [ovnlb] start_daemon is false.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := s.load()
			if err != nil {
				return err
			}
			paceCollector()
			zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
			log := zerolog.New(cmd.ErrOrStderr()).With().Timestamp().Logger().Level(zerolog.InfoLevel)
			if cfg.Debug {
				log = log.Level(zerolog.DebugLevel)
			}
			for _, warning := range cfg.Warnings {
				log.Warn().Msg(warning)
			}
			log.Info().Strs("files", cfg.Files).Msg("read the configuration")
			return daemon.Run(cmd.Context(), cfg, log, daemon.Options{Version: version})
		},
	}
}
