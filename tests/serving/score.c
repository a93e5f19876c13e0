// Usage: score FOLDER INPUT_OP OUTPUT_OP OUTPUT_NUMBER TEXT...   Prints one score a text.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorflow/c/c_api.h>

static void check(TF_Status *status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

int main(int argc, char **argv) {
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  const char *tag = "serve";
  TF_Session *session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, argv[1], &tag,
                                                     1, graph, NULL, status);
  check(status);

  int64_t count = argc - 5;
  TF_Tensor *texts = TF_AllocateTensor(TF_STRING, &count, 1, count * sizeof(TF_TString));
  TF_TString *slots = TF_TensorData(texts);
  for (int n = 0; n < count; n++) {
    TF_StringInit(&slots[n]);
    TF_StringCopy(&slots[n], argv[5 + n], strlen(argv[5 + n]));
  }

  TF_Output feed = {TF_GraphOperationByName(graph, argv[2]), 0};
  TF_Output fetch = {TF_GraphOperationByName(graph, argv[3]), atoi(argv[4])};
  TF_Tensor *scores;
  TF_SessionRun(session, NULL, &feed, &texts, 1, &fetch, &scores, 1, NULL, 0, NULL, status);
  check(status);
  for (int n = 0; n < count; n++) printf("%.8f\n", ((float *)TF_TensorData(scores))[n]);
  return 0;
}
