package config

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/octavia/config/oslo"
)

var generalOptions = []oslo.Option{
	{Name: "debug", Default: "false"},
	{Name: "config_source"},
}

var apiOptions = []oslo.Option{{Name: "enabled_provider_drivers"}}

var networkingOptions = []oslo.Option{{Name: "allow_invisible_resource_usage", Default: "false"}}

var agentOptions = []oslo.Option{
	{Name: "status_socket_path", Default: "/var/run/octavia/status.sock"},
	{Name: "get_socket_path", Default: "/var/run/octavia/get.sock"},
	{Name: "stats_socket_path", Default: "/var/run/octavia/stats.sock"},
	{Name: "enabled_provider_agents"},
}

var logOptions = []oslo.Option{
	{Name: "tenant_log_targets"},
	{Name: "log_protocol", Default: "UDP"},
	{Name: "user_log_facility", Default: "0"},
	{Name: "log_queue_size", Default: "10000"},
	{Name: "log_retry_interval", Default: "2"},
}

// haproxyOptions are in a section of the amphora's, but Octavia gives the timeouts to every provider's listeners.
var haproxyOptions = []oslo.Option{
	{Name: "connection_logging", Default: "true"},
	{Name: "user_log_format", Default: messages.DefaultLogFormat},
	{Name: "timeout_client_data", Default: "50000"},
	{Name: "timeout_member_connect", Default: "5000"},
	{Name: "timeout_member_data", Default: "50000"},
}

var ovnOptions = []oslo.Option{
	{Name: "ovn_nb_connection", Default: "tcp:127.0.0.1:6641"},
	{Name: "ovn_nb_private_key"},
	{Name: "ovn_nb_certificate"},
	{Name: "ovn_nb_ca_cert"},
	{Name: "ovn_sb_connection", Default: "tcp:127.0.0.1:6642"},
	{Name: "ovn_sb_private_key"},
	{Name: "ovn_sb_certificate"},
	{Name: "ovn_sb_ca_cert"},
	{Name: "ovsdb_connection_timeout", Default: "180"},
	{Name: "ovsdb_retry_max_interval", Default: "180"},
	{Name: "ovsdb_probe_interval", Default: "60000"},
}

var ownOptions = []oslo.Option{
	{Name: "start_daemon", Default: "true"},
	{Name: "state_dir", Default: "/var/lib/octavia/ovnlb"},
	{Name: "sweep_interval", Default: "30"},
	{Name: "pending_grace", Default: "60"},
	{Name: "settle_time", Default: "3"},
	{Name: "max_pending_requests", Default: "10000"},
	{Name: "host_check_interval", Default: "30"},
	{Name: "agent_listen"},
	{Name: "agent_tls_file"},
	{Name: "agent_lost_after", Default: "60"},
	{Name: "project_proxies", Default: "0"},
	{Name: "project_ports", Default: "0"},
	{Name: "project_log_rate", Default: "10000"},
	{Name: "web_listen"},
	{Name: "web_cert_file"},
	{Name: "web_key_file"},
	{Name: "web_token", Secret: true},
}

// credentialOptions are those of keystoneauth's plugins, which auth_section moves elsewhere.
var credentialOptions = []oslo.Option{
	{Name: "auth_type", Deprecated: "auth_plugin"},
	{Name: "auth_url"},
	{Name: "user_id"},
	{Name: "username", Deprecated: "user_name"},
	{Name: "password", Secret: true},
	{Name: "user_domain_id"},
	{Name: "user_domain_name"},
	{Name: "project_id", Deprecated: "tenant_id"},
	{Name: "project_name", Deprecated: "tenant_name"},
	{Name: "project_domain_id"},
	{Name: "project_domain_name"},
	{Name: "domain_id"},
	{Name: "domain_name"},
	{Name: "default_domain_id"},
	{Name: "default_domain_name"},
	{Name: "system_scope"},
	{Name: "trust_id"},
	{Name: "token", Secret: true},
	{Name: "application_credential_id"},
	{Name: "application_credential_name"},
	{Name: "application_credential_secret", Secret: true},
}

var serviceOptions = slices.Concat(credentialOptions, []oslo.Option{
	{Name: "auth_section"},
	{Name: "cafile"},
	{Name: "certfile"},
	{Name: "keyfile"},
	{Name: "insecure"},
	{Name: "timeout"},
	{Name: "region_name"},
	{Name: "valid_interfaces"},
	{Name: "service_name"},
	{Name: "endpoint_override"},
})

var neutronOptions = slices.Concat(serviceOptions, []oslo.Option{
	{Name: "endpoint"},
	{Name: "endpoint_type"},
	{Name: "ca_certificates_file"},
})
