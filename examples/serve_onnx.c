/* Runs an exported sparse network with no Python. docs/onnx.md makes the model, and has the
 * commands.
 *
 *     serve_onnx LIBRARY MODEL < voxels.txt
 *
 * Each line of the input is a voxel: its batch item, its three coordinates, and its four features.
 * Each line of the output is the model's row for that voxel. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 4, MOST_VOXELS = 1 << 20 };

static const OrtApi *ort;
static int32_t indices[MOST_VOXELS][COLUMNS];
static float features[MOST_VOXELS][COLUMNS];

static void check(OrtStatus *status)
{
    if (status) {
        (void)fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
        exit(1);
    }
}

static int64_t read_voxels(void)
{
    char line[512];
    int64_t count = 0;
    for (; count < MOST_VOXELS && fgets(line, sizeof line, stdin); count++) {
        char *at = line;
        for (int i = 0; i < COLUMNS; i++)
            indices[count][i] = (int32_t)strtol(at, &at, 10);
        for (int i = 0; i < COLUMNS; i++)
            features[count][i] = strtof(at, &at);
    }
    return count;
}

/* A tensor that views `count` rows of the data. */
static OrtValue *as_tensor(void *data, int64_t count, ONNXTensorElementDataType type)
{
    OrtMemoryInfo *memory;
    OrtValue *tensor;
    check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    check(ort->CreateTensorWithDataAsOrtValue(memory, data, (size_t)count * COLUMNS * 4,
                                              (int64_t[]){count, COLUMNS}, 2, type, &tensor));
    ort->ReleaseMemoryInfo(memory);
    return tensor;
}

static void print_rows(OrtValue *tensor)
{
    OrtTensorTypeAndShapeInfo *type;
    int64_t shape[2];
    float *values;
    check(ort->GetTensorTypeAndShape(tensor, &type));
    check(ort->GetDimensions(type, shape, 2));
    check(ort->GetTensorMutableData(tensor, (void **)&values));
    for (int64_t i = 0; i < shape[0] * shape[1]; i++)
        printf("%.6g%c", values[i], (i + 1) % shape[1] ? ' ' : '\n');
    ort->ReleaseTensorTypeAndShapeInfo(type);
}

int main(int argc, char **argv)
{
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (argc != 3 || !ort) {
        (void)fprintf(stderr, "usage: serve_onnx LIBRARY MODEL < voxels.txt\n");
        return 2;
    }
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "serve_onnx", &environment));
    check(ort->CreateSessionOptions(&options));
    /* Else ONNX Runtime's idle threads keep the cores from those of the ops. */
    check(ort->AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "0"));
    check(ort->RegisterCustomOpsLibrary_V2(options, argv[1]));
    check(ort->CreateSession(environment, argv[2], options, &session));

    int64_t count = read_voxels();
    OrtValue *inputs[] = {as_tensor(features, count, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT),
                          as_tensor(indices, count, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32)};
    OrtValue *scores = NULL;
    check(ort->Run(session, NULL, (const char *[]){"features", "indices"},
                   (const OrtValue *const *)inputs, 2, (const char *[]){"scores"}, 1, &scores));
    print_rows(scores);

    ort->ReleaseValue(scores);
    ort->ReleaseValue(inputs[0]);
    ort->ReleaseValue(inputs[1]);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(environment);
    return 0;
}
