// A client that is generated from openapi.json. Run here: go generate && go run .
// The generator needs Java: pip install openapi-generator-cli
package main

//go:generate openapi-generator-cli generate --config generator.yaml

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"

	"example/tokserve"
)

func must[T any](answer T, _ *http.Response, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return answer
}

func spaced(numbers []int64) string { return strings.Trim(fmt.Sprint(numbers), "[]") }

func main() {
	url := os.Getenv("TOKSERVE_URL")
	if url == "" {
		url = "http://localhost:8000"
	}
	config := tokserve.NewConfiguration()
	config.Servers = tokserve.ServerConfigurations{{URL: url}}
	client := tokserve.NewAPIClient(config)
	api := client.EncodeAndDecodeAPI
	ctx := context.WithValue(context.Background(), tokserve.ContextAccessToken, os.Getenv("TOKSERVE_API_KEY"))

	text, second := "Un café noir", "Hi"
	encode := tokserve.NewEncodeRequest(tokserve.Text{String: &text}) // a text may also be a list of words
	encode.SetTokenizer("gpt2")
	encode.SetReturnOffsetsMapping(true)
	encode.SetOffsetUnit("byte") // as Go indexes strings
	encoded := must(api.Encode(ctx).EncodeRequest(*encode).Execute())
	var slices []string
	for _, span := range encoded.OffsetMapping {
		slices = append(slices, text[span[0]:span[1]])
	}
	fmt.Println("ids:", spaced(encoded.InputIds))
	fmt.Println("slices:", strings.Join(slices, "|"))

	decode := tokserve.NewDecodeRequest(encoded.InputIds)
	decode.SetTokenizer("gpt2")
	fmt.Println("text:", must(api.Decode(ctx).DecodeRequest(*decode).Execute()).Text)

	// A route with several forms answers a struct with a field for each.
	batch := tokserve.BatchRequest{Texts: []tokserve.BatchRequestTextsInner{{String: &text}, {String: &second}}}
	batch.SetTokenizer("gpt2")
	rows := must(api.Batch(ctx).BatchRequest(batch).Execute()).BatchEncodeAnswer.InputIds
	fmt.Println("rows:", spaced(rows[0])+"|"+spaced(rows[1]))

	count := tokserve.CountRequest{Texts: []string{text, second}}
	count.SetTokenizer("gpt2")
	fmt.Println("counts:", spaced(must(client.JobsAPI.Count(ctx).CountRequest(count).Execute()).BatchCountAnswer.Count))

	chunk := tokserve.ChunkRequest{MaxTokens: 2}
	chunk.SetTokenizer("gpt2")
	chunk.SetText(text)
	var chunks []string
	for _, each := range must(client.SplitAPI.Chunk(ctx).ChunkRequest(chunk).Execute()).ChunkAnswer.GetChunks() {
		chunks = append(chunks, each.Text)
	}
	fmt.Println("chunks:", strings.Join(chunks, "|"))

	encode.SetTokenizer("gtp2")
	_, _, err := api.Encode(ctx).EncodeRequest(*encode).Execute()
	var refused *tokserve.GenericOpenAPIError
	if !errors.As(err, &refused) {
		log.Fatal(err)
	}
	fmt.Println("refused:", refused.Model().(tokserve.ErrorAnswer).Error.Message)
}
