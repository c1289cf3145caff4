// Usage: quic-client CA_FILE URL. Fetches the URL with quic-go on two connections in turn, and
// prints for each whether TLS was resumed, the status, and the SHA-256 of the content.
package main

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/quic-go/quic-go/http3"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	config := &tls.Config{
		RootCAs:            x509.NewCertPool(),
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(os.Args[1])))
	for i := 0; i < 2; i++ {
		transport := &http3.Transport{TLSClientConfig: config}
		response := must((&http.Client{Transport: transport}).Get(os.Args[2]))
		digest := sha256.Sum256(must(io.ReadAll(response.Body)))
		fmt.Printf("%t %d %x\n", response.TLS.DidResume, response.StatusCode, digest)
		transport.Close()
	}
}
