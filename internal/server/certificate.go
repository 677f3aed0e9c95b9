package server

import (
	"crypto/tls"
	"fmt"
	"os"
	"sync"

	"github.com/sirupsen/logrus"
)

// certificate reads its files again when they change, so that a renewal needs no restart.
type certificate struct {
	certFile, keyFile string
	log               logrus.FieldLogger

	mu       sync.Mutex
	current  *tls.Certificate
	modified [2]int64 // of the two files, when they were last read
}

func loadCertificate(certFile, keyFile string, log logrus.FieldLogger) (*certificate, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	return c, c.load()
}

func (c *certificate) load() error {
	c.modified = c.modifiedNow()
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("reading serve.tls_cert_file and serve.tls_key_file: %w", err)
	}
	c.current = &pair
	return nil
}

func (c *certificate) modifiedNow() (times [2]int64) {
	for i, file := range []string{c.certFile, c.keyFile} {
		if info, err := os.Stat(file); err == nil {
			times[i] = info.ModTime().UnixNano()
		}
	}
	return times
}

// get keeps the old certificate while a renewal has written only one of the files.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.modifiedNow() != c.modified {
		if err := c.load(); err != nil {
			c.log.WithError(err).Warn("the certificate's files have changed but can't be used, so the old certificate stays")
		}
	}
	return c.current, nil
}
