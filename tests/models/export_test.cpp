// What the exported files compute is tested with ONNX Runtime, in tests/python/test_export.py.

#include "surefit/export.h"

#include <filesystem>

#include "export/exported_function.h"
#include "export/onnx_file.h"
#include "support/files.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

TEST(Export, NeedsABuiltModel) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/model.onnx";
  Sequential model{Dense(3)};
  EXPECT_TRUE(throws<InputError>([&] { export_onnx(model, path); }, {"no weights"}));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));

  model.predict(random_floats({2, 5}, 1));
  EXPECT_TRUE(export_onnx(model, path).empty());
  EXPECT_TRUE(message_has(read_file(path), {"MatMul", "batch"}));
}

TEST(Export, PutsWeightsPastTheLimitIntoASecondFile) {
  const Tensor weights = random_floats({40, 30}, 1);
  const std::string bytes = bytes_of(weights.to_vector<float>());
  const exporting::OnnxModel model = exporting::to_onnx(
      {.name = "product",
       .function = [&](const Tensors& x) { return Tensors{matmul(x[0], weights)}; },
       .inputs = {{"x", {{kAnySize, 40}}}},
       .output_names = [] { return std::vector<std::string>{"y"}; }});
  const ScratchFolder folder;
  const std::string path = folder.path() + "/model.onnx";

  EXPECT_EQ(exporting::write_onnx(model, path), "");
  EXPECT_NE(read_file(path).find(bytes), std::string::npos);

  EXPECT_EQ(exporting::write_onnx(model, path, bytes.size() - 1), path + ".data");
  EXPECT_EQ(read_file(path + ".data"), bytes);
  EXPECT_LT(read_file(path).size(), bytes.size());
  EXPECT_TRUE(message_has(read_file(path), {"model.onnx.data", "4800"}));
  EXPECT_EQ(read_file(path).find(folder.path()), std::string::npos);  // The two can be moved.
}

}  // namespace
}  // namespace surefit::testing
