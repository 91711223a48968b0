// Package pgconnect turns a DSN, in any form that users of libpq or DBD::Pg write,
// into pgx connections that keep their password out of errors and leave nothing
// behind when they are closed.
package pgconnect

import (
	"cmp"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Options are the settings of a [Source]. User and the password, when given,
// override the DSN's.
type Options struct {
	DSN, User string
	// Password is used if it is set, and else the variable that PasswordEnv names.
	Password, PasswordEnv string
	// ConnectTimeout bounds each name lookup and each dial. It also bounds the
	// whole handshake with one address, unless the DSN has a connect_timeout.
	ConnectTimeout time.Duration
}

// Source makes the configuration of each new connection.
type Source struct {
	options Options
	dsn     dsn
}

// New checks the DSN. It reads the local files that the DSN refers to, and does
// not touch the network.
func New(options Options) (*Source, error) {
	parsed, err := parseDSN(options.DSN)
	if err != nil {
		return nil, err
	}
	if options.User != "" {
		parsed = parsed.with("user", options.User) // before pgx searches .pgpass
	}
	s := &Source{options: options, dsn: parsed}
	if _, err := s.Config(); err != nil {
		return nil, err
	}
	return s, nil
}

// Config returns the configuration of one connection. It reads the environment,
// the service file and .pgpass anew, so a rotated password takes effect.
func (s *Source) Config() (*pgx.ConnConfig, error) {
	config, err := parse(s.dsn)
	if err != nil {
		return nil, err
	}
	settings, err := takeClientSettings(config.RuntimeParams)
	if err != nil {
		return nil, err
	}
	hostaddr := settings["hostaddr"]
	if network, _ := pgconn.NetworkAddress(config.Host, config.Port); hostaddr != "" && network == "unix" {
		// Without a host, pgx has chosen a Unix socket, and so left TLS out.
		params := config.RuntimeParams
		config, err = parse(s.dsn.with("host", hostaddr))
		if err != nil {
			return nil, err
		}
		config.RuntimeParams = params
	}
	if err := applyTLSSettings(&config.Config, settings); err != nil {
		return nil, err
	}

	dialer, err := newDialer(settings, s.options.ConnectTimeout)
	if err != nil {
		return nil, err
	}
	if err := dialer.useAddresses(Servers(&config.Config), hostaddr); err != nil {
		return nil, err
	}
	dialer.install(&config.Config)

	config.Password = cmp.Or(s.password(), config.Password)
	if config.Password == "" {
		config.Password = s.passfilePassword(&config.Config)
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, s.options.ConnectTimeout)
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // no named statements, which PgBouncer may lack
	return config, nil
}

func (s *Source) password() string {
	return cmp.Or(s.options.Password, os.Getenv(s.options.PasswordEnv))
}

// passfilePassword searches .pgpass for the hosts after the first, which pgx omits.
func (s *Source) passfilePassword(config *pgconn.Config) string {
	for _, server := range Servers(config)[1:] {
		one, err := parse(s.dsn.with("host", server.Host).with("port", strconv.Itoa(int(server.Port))))
		if err == nil && one.Password != "" {
			return one.Password
		}
	}
	return ""
}

// Server is one entry of a host list.
type Server struct {
	Host string
	Port uint16
}

// Servers returns the host list of config.
func Servers(config *pgconn.Config) []Server {
	servers := []Server{{config.Host, config.Port}}
	for _, fallback := range config.Fallbacks { // a host comes twice if TLS is optional
		if next := (Server{fallback.Host, fallback.Port}); next != servers[len(servers)-1] {
			servers = append(servers, next)
		}
	}
	return servers
}

// parse is pgx.ParseConfig with errors that cannot hold a password.
func parse(d dsn) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(d.text)
	if err == nil {
		return config, nil
	}
	parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return nil, errors.New("it cannot be parsed")
	}
	parseErr.ConnString = ""
	cause := strings.TrimPrefix(parseErr.Error(), "cannot parse ``: ")
	if strings.HasPrefix(cause, "failed to parse as") { // what follows quotes the input
		cause, _, _ = strings.Cut(cause, " (")
	}
	return nil, errors.New(cause)
}

func (s Server) address(ip string) string { return net.JoinHostPort(ip, strconv.Itoa(int(s.Port))) }

// PreferWritable makes a host list lead to the server that takes writes, unless the
// DSN has target_session_attrs. A lone host is used as it is: a standby can report.
func PreferWritable(config *pgconn.Config) {
	if config.ValidateConnect == nil && len(Servers(config)) > 1 {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
}
