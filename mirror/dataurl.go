package mirror

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
)

// decodeDataURL reads RFC 2397's data:[type][;base64],data.
func decodeDataURL(source string) ([]byte, error) {
	header, encoded, hasData := strings.Cut(strings.TrimSpace(source), ",")
	if !strings.HasPrefix(header, "data:") || !hasData {
		return nil, errors.New("its source is not a data URL")
	}
	text, err := url.PathUnescape(encoded)
	if err != nil {
		return nil, errors.New("its data URL has a % that is no escape")
	}
	if !strings.HasSuffix(header, ";base64") {
		return []byte(text), nil
	}
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errors.New("its data URL is not base64")
	}
	return data, nil
}

func gunzip(data []byte, limit int) ([]byte, error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unpacked, int64(limit)+1))
	}
	if err != nil {
		return nil, fmt.Errorf("its compressed content is broken: %w", err)
	}
	return data, nil
}
