package silt

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"github.com/siltdb/silt/internal/server"
)

// ServeOptions steer Serve.
type ServeOptions struct {
	// Listen is a host and a port. The default is 127.0.0.1:8000. Any address other
	// than loopback needs a token to exist.
	Listen string
	// TLS, if set, has the server speak HTTPS. It must have a certificate.
	TLS *tls.Config
	// AllowHosts lists names beside localhost that a server on loopback answers to,
	// as it must behind a proxy.
	AllowHosts []string
	// QueryTimeout limits each SQL statement. The default is a minute.
	QueryTimeout time.Duration
	// Listening, if set, is told the server's URL once requests can come.
	Listening func(url string)
}

// Serve answers HTTP requests until ctx ends, lets those under way finish, and
// returns nil. Requests that name no database and need no token get the DB's.
// Meanwhile tables are kept as with [Options.MergeEvery], by default every 10 seconds.
func (db *DB) Serve(ctx context.Context, o ServeOptions) error {
	if o.QueryTimeout < 0 {
		return fmt.Errorf("%w: the query timeout is %s; expected 0 or more", ErrOption, o.QueryTimeout)
	}
	if err := db.engine.CheckStore(ctx); err != nil {
		return public(err)
	}
	if db.opts.MergeEvery == 0 {
		defer db.maintain(10 * time.Second)()
	}
	return public(server.Serve(ctx, db.engine, server.Options{
		Listen: o.Listen, TLS: o.TLS, AllowHosts: o.AllowHosts, QueryTimeout: o.QueryTimeout, Listening: o.Listening,
		Database: db.database, Logger: db.opts.Logger,
	}))
}
