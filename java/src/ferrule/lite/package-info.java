/**
 * Runs .tflite files on Ferrule, with the classes and methods of LiteRT's Java API. Start at {@link
 * ferrule.lite.Interpreter}.
 */
package ferrule.lite;
