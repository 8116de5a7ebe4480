generatorName: go
inputSpec: ../../openapi.json
outputDir: tokserve
packageName: tokserve
globalProperties: {apiTests: false, apiDocs: false, modelDocs: false}
additionalProperties:
  withGoMod: false
  enumClassPrefix: true
  # Later releases may add fields to an answer.
  disallowAdditionalPropertiesIfNotPresent: false
