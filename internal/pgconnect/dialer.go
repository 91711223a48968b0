package pgconnect

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// dialer opens the sockets of one connection: those of its attempts, and the one
// on which pgx later sends a cancel request. It remembers them for [HangUp].
type dialer struct {
	net.Dialer
	addresses map[string][]string // by host: from hostaddr, or as they were resolved

	ctx    context.Context // ends when the connection is closed
	cancel context.CancelFunc

	mu      sync.Mutex
	sockets []net.Conn
	last    string // the address of the newest socket
}

func newDialer(params map[string]string, timeout time.Duration) (*dialer, error) {
	settings := map[string]int{"keepalives": 1, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
	for key := range settings {
		if params[key] == "" {
			continue
		}
		n, err := strconv.Atoi(params[key])
		if err != nil || n < 0 {
			return nil, fmt.Errorf("%s is not a whole number", key)
		}
		settings[key] = n
		if n == 0 && key != "keepalives" {
			settings[key] = -1 // how Go asks for the system's default
		}
	}

	d := &dialer{Dialer: net.Dialer{Timeout: timeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   settings["keepalives"] != 0,
		Idle:     time.Duration(settings["keepalives_idle"]) * time.Second,
		Interval: time.Duration(settings["keepalives_interval"]) * time.Second,
		Count:    settings["keepalives_count"],
	}}}
	d.addresses = map[string][]string{}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d, nil
}

// useAddresses pairs the hosts with hostaddr. They keep their names for TLS.
func (d *dialer) useAddresses(servers []Server, hostaddr string) error {
	if hostaddr == "" {
		return nil
	}
	ips := strings.Split(hostaddr, ",")
	if len(ips) != len(servers) {
		return errors.New("hostaddr needs one address for each host")
	}
	for i, server := range servers {
		if ip := strings.TrimSpace(ips[i]); ip != "" {
			d.addresses[server.Host] = append(d.addresses[server.Host], server.address(ip))
		}
	}
	return nil
}

const dialerKey = "tollgate.dialer"

func (d *dialer) install(config *pgconn.Config) {
	config.LookupFunc, config.DialFunc = d.lookUp, d.dial
	config.AfterConnect = func(_ context.Context, conn *pgconn.PgConn) error {
		conn.CustomData()[dialerKey] = d
		return nil
	}
}

func (d *dialer) lookUp(ctx context.Context, host string) ([]string, error) {
	if addresses, ok := d.addresses[host]; ok {
		return addresses, nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	if err == nil {
		d.addresses[host] = addresses
	}
	return addresses, err
}

// dial opens a socket, and remembers it for closeAll.
func (d *dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.ctx, cancel)()
	socket, err := d.DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("not reachable: %w", err)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return nil, errors.Join(net.ErrClosed, socket.Close())
	}
	d.sockets, d.last = append(d.sockets, socket), address
	return socket, nil
}

func (d *dialer) closeAll() {
	d.cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, socket := range d.sockets {
		_ = socket.Close() // most are closed already
	}
}

func dialerOf(conn *pgconn.PgConn) *dialer { return conn.CustomData()[dialerKey].(*dialer) }

// SameServer restricts config to the address that conn, which came from the same
// [Source] and has not been used yet, has reached.
func SameServer(config *pgconn.Config, conn *pgconn.PgConn) {
	first, dial := dialerOf(conn), config.DialFunc
	first.mu.Lock()
	defer first.mu.Unlock()
	server := first.last

	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return first.addresses[host], nil }
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != server {
			return nil, errors.New("not the server of the first connection")
		}
		return dial(ctx, network, address)
	}
}

// closeTimeout bounds an orderly close. On a link that is frozen, pgx would spend
// 15 seconds on it.
const closeTimeout = 250 * time.Millisecond

// HangUp closes a connection that came from a [Source], healthy or not, and returns
// once none of its sockets or goroutines is left.
func HangUp(conn *pgconn.PgConn) {
	d := dialerOf(conn)
	defer d.closeAll()
	defer time.AfterFunc(closeTimeout, d.closeAll).Stop()
	_ = conn.Close(context.Background()) // if this fails, closing the socket ends the session
	<-conn.CleanupDone()
}
