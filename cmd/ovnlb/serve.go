package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"ovnlb/cmd/ovnlb/daemon"
)

func newServe(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon",
		Long: "Run the daemon. octavia-driver-agent does this for you, unless [ovnlb] start_daemon is false.\n" +
			"SIGHUP reloads credentials and certificates. SIGTERM finishes the accepted requests, and then stops it.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// This comes first, because a SIGHUP that nothing waits for ends the process.
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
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
			return daemon.Run(cmd.Context(), cfg, log, daemon.Options{Version: version, Load: s.load, Hangups: hangups})
		},
	}
}
