// A client on Go's net/http. See harness/clients.py for the commands.
package main

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"
)

const chunkSize = 64 << 10
const firstPartSize = 1 << 20

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func newClient(version, caFile string) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(caFile)))
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2: version == "2",
	}}
}

func get(client *http.Client, url string, header http.Header) *http.Response {
	request := must(http.NewRequest("GET", url, nil))
	request.Header = header
	return must(client.Do(request))
}

// finish reads the body, which continues the bytes in start, and prints the outcome.
func finish(response *http.Response, body io.Reader, start []byte, pause time.Duration) {
	defer response.Body.Close()
	digest := sha256.New()
	digest.Write(start)
	for {
		count, err := io.CopyN(digest, body, chunkSize)
		if err == io.EOF {
			break
		}
		must(count, err)
		time.Sleep(pause)
	}
	version := map[int]string{1: "1.1", 2: "2"}[response.ProtoMajor]
	fmt.Printf("%s %d %x\n", version, response.StatusCode, digest.Sum(nil))
}

func download(client *http.Client, url string, pause time.Duration) {
	whole := get(client, url, http.Header{})
	finish(whole, whole.Body, nil, pause)
	tag := whole.Header.Get("ETag")

	abandoned := get(client, url, http.Header{})
	start := make([]byte, firstPartSize)
	must(io.ReadFull(abandoned.Body, start))
	abandoned.Body.Close()
	rest := get(client, url, http.Header{
		"Range":    {fmt.Sprintf("bytes=%d-", len(start))},
		"If-Range": {tag},
	})
	finish(rest, rest.Body, start, pause)

	unchanged := get(client, url, http.Header{"If-None-Match": {tag}})
	finish(unchanged, unchanged.Body, nil, 0)
}

// gunzip reads 4 KiB at a time, and Go answers each read with two WINDOW_UPDATE frames.
func gunzip(client *http.Client, url string) {
	response := get(client, url, http.Header{})
	finish(response, must(gzip.NewReader(bufio.NewReader(response.Body))), nil, 0)
}

func main() {
	command, client, url := os.Args[1], newClient(os.Args[2], os.Args[3]), os.Args[4]
	switch command {
	case "download":
		download(client, url, time.Duration(must(strconv.Atoi(os.Args[5])))*time.Millisecond)
	case "gunzip":
		gunzip(client, url)
	default:
		log.Fatalf("unknown command %q", command)
	}
}
